//! Wakes the long polls that wait for jobs. A new job wakes one of them, not every poll of its device class.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, Weak},
};

use benchfleet_shared::ids::QueueId;
use tokio::sync::Notify;

/// Holds a `Notify` for each queue on which a long poll is waiting.
#[derive(Default)]
pub struct QueueNotifier(Mutex<HashMap<QueueId, Weak<Notify>>>);

impl QueueNotifier {
    fn lock_notifiers(&self) -> MutexGuard<'_, HashMap<QueueId, Weak<Notify>>> {
        self.0.lock().expect("the lock is never poisoned")
    }

    pub fn get_or_create_notifier(&self, queue: QueueId) -> Arc<Notify> {
        let mut notifiers = self.lock_notifiers();
        notifiers.get(&queue).and_then(Weak::upgrade).unwrap_or_else(|| {
            let notifier = Arc::default();
            notifiers.insert(queue, Arc::downgrade(&notifier));
            notifier
        })
    }

    /// Wakes one waiter for each new job. `notification` is a queue and its number of new jobs, or `None` if any queue
    /// may have new jobs, which wakes all waiters.
    pub fn wake_waiters(&self, notification: Option<(QueueId, usize)>) {
        match notification {
            Some((queue, job_count)) => {
                if let Some(notifier) = self.lock_notifiers().get(&queue).and_then(Weak::upgrade) {
                    for _ in 0..job_count {
                        notifier.notify_one();
                    }
                }
            }
            None => {
                for notifier in self.lock_notifiers().values().filter_map(Weak::upgrade) {
                    notifier.notify_waiters();
                }
            }
        }
    }

    pub fn remove_unused_notifiers(&self) {
        self.lock_notifiers().retain(|_, notifier| notifier.strong_count() > 0);
    }
}
