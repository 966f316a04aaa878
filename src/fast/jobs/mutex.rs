//! Locks among one command's threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No holder of a lock here leaves its value half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
