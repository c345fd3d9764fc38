// Copies pixels within the device, from type FROM to type TO.
KERNEL THREADS(GROUP, 1) void copy_pixels(GLOBAL const FROM* RESTRICT from, i64 from_start,
                                          GLOBAL TO* RESTRICT to, i64 to_start, i64 count) {
#pragma unroll
  for (int step = 0; step < PER_THREAD; ++step) {
    const i64 i = ((i64)GROUP_X * PER_THREAD + step) * GROUP + THREAD_X;
    if (i < count) to[to_start + i] = (TO)from[from_start + i];
  }
}
