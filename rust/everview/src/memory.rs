//! How much memory a database takes when it is not told.

use sysinfo::{MemoryRefreshKind, System};

/// Half of what the container or else the machine has, as the rest of the program needs some too.
pub(crate) fn default_limit() -> usize {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    if system.total_memory() == 0 {
        return usize::MAX;
    }
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    usize::try_from(total / 2).unwrap_or(usize::MAX)
}
