import weakref

from support.placers import placer_of, shape


def test_shapes_are_forgotten_once_nothing_holds_them():
    placer, gone = placer_of([4]), weakref.WeakSet()
    waiting, running = shape(placer, 8), placer.place(shape(placer, 1))
    for batch in range(1000):
        binding = placer.place(shape(placer, 1, labels={"batch": str(batch)}))
        placer.release(binding)
        gone.add(binding.shape)
    assert len(gone) < 300
    assert (shape(placer, 8), shape(placer, 1)) == (waiting, running.shape)
