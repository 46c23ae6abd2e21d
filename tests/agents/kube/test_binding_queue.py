from apportion.agents.kube.binding_queue import BindingQueue


async def test_a_flood_holds_up_neither_other_roles_nor_higher_priorities():
    queue = BindingQueue()
    for index in range(100):
        queue.put(index, "flood", 0)
    assert [await queue.take() for _ in range(10)] == list(range(10))
    for name in ("a", "b"):
        queue.put(name, "quiet", 0)
    queue.put("urgent", "flood", 5)
    assert [await queue.take() for _ in range(6)] == ["urgent", 10, "a", 11, "b", 12]
