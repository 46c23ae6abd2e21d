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


def test_refreshed_hints_leave_out_room_that_has_been_taken():
    placer = placer_of([1])
    hints, waiting = placer.queueing_hints(), shape(placer, 1)
    assert hints.could_help(waiting)
    placer.place(waiting)
    hints.refresh()
    assert not hints.could_help(waiting)


def test_room_that_was_only_lent_wakes_nobody():
    placer = placer_of([1])
    waiting = shape(placer, 1)
    placer.place(waiting)
    placer.queueing_hints()
    with placer.lending({"n0": waiting.requests}):
        assert placer.best(waiting) == "n0"
    assert placer.best(waiting) is None and placer.queueing_hints() is None
