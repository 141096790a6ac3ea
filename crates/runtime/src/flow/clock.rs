//! A clock that is cheap enough to read for every task, since it moves only every few milliseconds.

#[cfg(target_os = "linux")]
#[inline]
pub(super) fn tick() -> i64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
    time.tv_sec ^ (time.tv_nsec << 32)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn tick() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}
