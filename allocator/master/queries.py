"""The former home of `check_page`, until `pods` has moved."""

from apportion.allocator.master.commands.checks import check_page as check_page
