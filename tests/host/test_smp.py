# SPDX-License-Identifier: GPL-2.0
"""Parallel I/O on two preemptible CPUs: briefly on Debian's kernel, and under KASAN and lockdep.

A shell script drives it, because Python is very slow in those guests.
"""

import re

import pytest

import lab

SCRIPT = r"""
set -eu
cd /tmp
[ "$(nproc)" -ge 2 ]
head -c 32 /dev/urandom >key
truncate -s 48M drive
drive=$(losetup --find --show drive)
volume=/dev/mapper/v

open() { dmsetup create v --table "$table"; dmsetup mknodes v; }
say() { dmsetup message v 0 "$@"; }
reload() { dmsetup reload v --table "$table"; dmsetup resume v; }

# The model's eight threads go on until each of the commands has run.
model_while() {
    rm -f stop
    seed=$RANDOM
    until model $volume model $((seed++)) 40 8 || exit; [ -e stop ]; do :; done &
    for command; do $command; done
    touch stop
    wait $!
    dmsetup status v
    dmsetup remove v
    open
}

RANDOM=1
strongbox format "$drive" -q --counter none --no-keyslots --volume-key-file key \
    --size 8M --nugget-flakes 32 --spares "$SPARES"
table="0 16384 strongbox $(od -An -vtx1 key | tr -d ' \n') $drive 0 none"
table+=" 2 allow_discards cache_kib:$CACHE_KIB"
open
model_while reload "say fold" "say crypt chacha8" "say converge start"
model_while "say mirror add aes256-xts" "say pin 64 4096 salsa12" reload "say scrub start"
model $volume model 0 0 1

# fio also overwrites what it has written, with many requests in flight.
fio --name=verify --filename=$volume --thread --direct=1 --ioengine=libaio --rw=randwrite \
    --bsrange=4k-128k --iodepth=16 --numjobs=2 --size=2M --offset_increment=2M --loops=2 \
    --fsync=20 --verify=crc32c --verify_backlog=32 --verify_fatal=1 --verify_state_save=0
dmsetup status v
dmsetup remove v
losetup --detach "$drive"
"""


@pytest.mark.timeout(4000)
@pytest.mark.parametrize(
    ("guest", "spares", "cache_kib"),
    [
        ("debian", 2, 16),
        pytest.param("debian", 8, 16384, marks=pytest.mark.slow),
        pytest.param("smp", 1, 16, marks=pytest.mark.slow),
    ],
)
def test_parallel_io_matches_the_model_and_fio(guest, spares, cache_kib):
    env = {"SPARES": str(spares), "CACHE_KIB": str(cache_kib)}
    arguments = [lab.guests.PREEMPT]
    result = lab.boot(guest, SCRIPT, env=env, memory=1024, kernel_arguments=arguments, timeout=900)
    assert result.status == 0, result.output
    states = re.findall(r"strongbox (\w+) .* integrity_errors=(\d+) ", result.output)
    assert states == [("rw", "0")] * 3
    assert result.output.count("err= 0") == 2
    assert re.search(r"merges=[1-9]", result.output)
