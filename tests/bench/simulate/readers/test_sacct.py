import pytest

from apportion.bench.simulate.readers.sacct import read_sacct
from apportion.bench.simulate.trace import Job, Request
from apportion.proto.errors import Refusal

GIB = 2**30
DAY = "1970-01-01T00"
ACCOUNTS = f"""JobID|JobName|Account|User|Submit|Start|Elapsed|Timelimit|AllocTRES|State
7|"odd|ml|ann|{DAY}:00:05|{DAY}:09:00|1-00:00:01|2-00:00:00|cpu=16,gres/gpu:a100=4,gres/gpu=4,mem=64G,node=2|FAILED
7.batch|batch|ml||{DAY}:09:00|{DAY}:09:00|1-00:00:01||cpu=8,mem=32G,node=1|FAILED
8_1|array|web|bo|{DAY}:00:06|{DAY}:00:07|00:00:30|UNLIMITED|billing=1,cpu=1,mem=1.50G,node=1|REQUEUED
8_1|array|web|bo|{DAY}:01:00|{DAY}:01:00|00:00:30|05:00|cpu=1,mem=512M,node=1|RUNNING
8_[2-9]|array|web|bo|{DAY}:00:06|Unknown|00:00:00|Partition_Limit||PENDING
9|gone|web|bo|{DAY}:00:06|None|00:00:00|01:00:00||CANCELLED by 1000
10+0|mixed|ml|ann|{DAY}:00:08|{DAY}:00:08|00:01:00|00:02:00|cpu=2,node=1|COMPLETED
"""


def test_steps_and_jobs_that_never_ran_are_left_out_and_the_rest_split_over_their_nodes():
    jobs, warnings = read_sacct(ACCOUNTS, "sacct.txt")
    assert jobs == [
        Job("7", Request(8000, 32 * GIB, 2, 1000), 5, 86_401, 172_800, "ml", replicas=2),
        Job("8_1", Request(1000, 3 * GIB // 2), 6, 30, None, "web"),
        Job("8_1#2", Request(1000, GIB // 2), 60, 30, 300, "web"),
        Job("10+0", Request(2000), 8, 60, 120, "ml", gang="10"),
    ]
    assert warnings == ["sacct.txt: 2 of 6 jobs never ran, and are left out"]
    assert {job.role for job in read_sacct(ACCOUNTS, "sacct.txt", ["role=User"]).jobs} == {"ann", "bo"}


@pytest.mark.parametrize("memory", ["2Gc", "8Gn", "16G", "16384"])
def test_the_columns_of_older_releases(memory):
    header = "JobID|Submit|Start|End|NCPUS|NNodes|ReqMem|AllocGRES|TimelimitRaw"
    (job,), _ = read_sacct(f"{header}\n1|0|10|70|8|2|{memory}|gpu:k80:2|5", "sacct.txt")
    assert job == Job("1", Request(4000, 8 * GIB, 1, 1000), 0, 60, 300, replicas=2)


def test_the_default_columns_are_refused_with_the_command_that_serves():
    with pytest.raises(Refusal, match=r"lacks Submit.*--format=JobID,Account,Submit"):
        read_sacct("JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n", "sacct.txt")
