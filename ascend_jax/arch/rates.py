"""How fast the parts of a chip are. docs/timing.md gives each figure's source."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Rates:
    """Times are in core cycles and rates in bytes a cycle for one core, unless the name says otherwise.

    A latency runs from an instruction's last cycle on its pipe to its result, and overlaps the next instruction.
    """

    launch_us: float
    launch_us_per_core: float

    issue_cycles: float  # of the scalar unit, for any instruction
    scalar_ub_cycles: float
    scalar_gm_cycles: float
    flag_latency: float
    cross_core_latency: float
    mte1_queue: int

    vector_latency: float
    merge_cycles: float  # for each record that a merge sort puts out

    mmad_cycles: float  # beyond one for each block of 16 x 16 x 32 bytes
    mmad_latency: float
    float32_block_cycles: float

    l0a_rate: float
    l0b_rate: float
    l0b_transposing_rate: float
    table_rate: float  # into the bias and fixpipe tables
    on_chip_rate: float  # from L0C or UB to another buffer
    l0_load_cycles: float  # beyond its bytes
    l0_latency: float

    ub_load_rate: float
    l1_load_rate: float
    nd2nz_rate: float
    ub_store_rate: float
    fixpipe_rate: float
    transfer_cycles: float  # the least that a transfer to or from GM holds its pipe
    request_cycles: float  # the least for each L2 line that a burst touches
    load_latency: float
    store_latency: float
    fixpipe_latency: float

    l2_dirty_share: float  # a written line goes to HBM once this share of L2 has been filled after it
    l2_line_cycles: float  # what a line waits for each other transfer under way on the chip
    l2_request_bytes: float  # the least that a request counts for in that contest
    ub_miss_cycles: float  # what a line from HBM adds to a load
    l1_miss_cycles: float
    nd2nz_miss_cycles: float
    miss_latency: float

    hbm_gb_per_s: float  # reads, for the whole chip
    hbm_write_cost: float  # of a byte written, in bytes read
    hbm_request_bytes: float  # the least that a request which bypasses L2 costs
    split_line_cost: float  # the share of the unused bytes that HBM moves when a burst straddles lines
    same_line_cycles: float  # HBM's time for a request that bypasses L2 while another core reads its line

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            divides = name.endswith(("_rate", "_per_s", "_queue"))
            if not 0 <= value < math.inf or (divides and not value):
                raise ValueError(f"{name} must be finite and {'positive' if divides else 'not negative'}, not {value}")


A2_RATES = Rates(
    launch_us=0.5,
    launch_us_per_core=0.104,
    issue_cycles=3,
    scalar_ub_cycles=4.38,
    scalar_gm_cycles=50,
    flag_latency=7,
    cross_core_latency=200,
    mte1_queue=32,
    vector_latency=22,
    merge_cycles=1.36,
    mmad_cycles=10,
    mmad_latency=51,
    float32_block_cycles=2,
    l0a_rate=256,
    l0b_rate=128,
    l0b_transposing_rate=128,
    table_rate=32,
    on_chip_rate=128,
    l0_load_cycles=1,
    l0_latency=45,
    ub_load_rate=125,
    l1_load_rate=158,
    nd2nz_rate=149,
    ub_store_rate=64,
    fixpipe_rate=115,
    transfer_cycles=21,
    request_cycles=2.25,
    load_latency=200,
    store_latency=155,
    fixpipe_latency=85,
    l2_dirty_share=0.845,
    l2_line_cycles=0.0916,
    l2_request_bytes=387,
    ub_miss_cycles=7.37,
    l1_miss_cycles=2.83,
    nd2nz_miss_cycles=6.68,
    miss_latency=113,
    hbm_gb_per_s=1490,
    hbm_write_cost=1.5,
    hbm_request_bytes=260,
    split_line_cost=1.12,
    same_line_cycles=0.427,
)

A5_RATES = replace(
    A2_RATES,
    launch_us=0.8,
    launch_us_per_core=0.0,
    scalar_ub_cycles=3.04,
    vector_latency=30,
    mmad_cycles=9,
    mmad_latency=88,
    float32_block_cycles=8,
    l0b_rate=256,
    l0_latency=26,
    nd2nz_rate=253,
    l1_load_rate=240,
    nd2nz_miss_cycles=4.37,
    transfer_cycles=39.2,
    request_cycles=2.27,
    load_latency=359,
    l2_line_cycles=0.0914,
    l2_request_bytes=180,
    miss_latency=92,
    hbm_gb_per_s=1620,
    hbm_request_bytes=121,
    split_line_cost=0.0642,
    same_line_cycles=0.0,
    hbm_write_cost=1.22,
    ub_miss_cycles=6.98,
    l2_dirty_share=0.893,
)
