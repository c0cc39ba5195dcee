//! Plans searches in the background, and merges the requests that arrive during a step into one further step.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use benchfleet_shared::{ids::SearchId, periodic::log_error};
use tokio::sync::watch;

use super::PlanningService;

/// For each search that is being planned, whether another step is requested. A receiver is notified after each step.
#[derive(Default)]
pub struct PlanningRequests(Mutex<HashMap<SearchId, watch::Sender<bool>>>);

impl PlanningRequests {
    fn lock_requests(&self) -> MutexGuard<'_, HashMap<SearchId, watch::Sender<bool>>> {
        self.0.lock().expect("the lock is never poisoned")
    }

    /// Returns whether the caller must plan the search, because no other task does.
    fn add_request(&self, search: SearchId) -> bool {
        let mut requests = self.lock_requests();
        let Some(sender) = requests.get(&search) else {
            requests.insert(search, watch::Sender::new(false));
            return true;
        };
        sender.send_if_modified(|is_requested| {
            *is_requested = true;
            false
        });
        false
    }

    /// Returns whether the caller must plan another step.
    fn finish_step(&self, search: SearchId) -> bool {
        let mut requests = self.lock_requests();
        let is_requested = requests[&search].send_replace(false);
        if !is_requested {
            requests.remove(&search);
        }
        is_requested
    }
}

impl PlanningService {
    /// Advances the search in a background task.
    pub fn request_planning(self: &Arc<Self>, search: SearchId) {
        if !self.requests.add_request(search) {
            return;
        }
        let service = self.clone();
        tokio::spawn(async move {
            loop {
                // Each step is a task of its own, so that a panic does not leave the search's waiters blocked.
                let step_service = service.clone();
                tokio::spawn(async move { log_error(step_service.advance_search(search).await) }).await.ok();
                if !service.requests.finish_step(search) {
                    break;
                }
            }
        });
    }

    /// Waits for the search's current background step, if there is one.
    pub async fn wait_for_planning(&self, search: SearchId) {
        let receiver = self.requests.lock_requests().get(&search).map(watch::Sender::subscribe);
        if let Some(mut receiver) = receiver {
            receiver.changed().await.ok();
        }
    }
}
