from apportion.allocator.cli.main import main

main()
