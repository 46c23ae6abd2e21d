from support.placers import placer_of, shape


def test_free_parts_of_several_gpus_are_no_help_to_a_pod_that_needs_more_of_one():
    placer = placer_of(["gpus:2"])
    waiting, small = shape(placer, "gpus:0.7"), shape(placer, "gpus:0.4")
    halves = [placer.bind(shape(placer, "gpus:0.5"), "n0", (device,)) for device in (0, 0, 1, 1)]
    placer.queueing_hints()
    placer.release(halves[0])
    placer.release(halves[2])
    hints = placer.queueing_hints()
    assert hints.could_help(small) and not hints.could_help(waiting)
    placer.release(halves[1])
    assert placer.queueing_hints().could_help(waiting)
