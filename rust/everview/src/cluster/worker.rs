//! A worker's way in: it handles the messages of its driver and of its peers.

use std::sync::{Arc, LazyLock};

use everview_expr::{Error, Result, cancel};
use everview_store::peers;
use parking_lot::Mutex;

use super::exchange::{Exchanges, Mailbox};
use super::wire::{Header, Purpose, decoded, opened, refusal, reply};
use super::{Host, Procedures, Site, lost};

static PROCEDURES: LazyLock<Procedures> = LazyLock::new(crate::sharded::procedures);

/// One worker of a cluster. It holds nothing until its driver starts it.
pub struct Worker {
    host: Arc<dyn Host>,
    site: Mutex<Option<Arc<Site>>>,
}

impl Worker {
    /// A worker in the process `host`.
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, site: Mutex::new(None) }
    }

    /// The reply to `message`. That may wait for other messages, which other threads must handle.
    pub fn handle(&self, message: &[u8]) -> Vec<u8> {
        self.answer(message).unwrap_or_else(refusal)
    }

    fn answer(&self, message: &[u8]) -> Result<Vec<u8>> {
        let (Header { epoch, purpose }, body) = opened(message)?;
        let site = || self.site.lock().clone().filter(|site| site.epoch == epoch).ok_or_else(lost);
        match purpose {
            Purpose::Start { release } => {
                require_own_release(&release)?;
                let site = Arc::new(Site::new(epoch, decoded(body)?, self.host.clone())?);
                let former = self.site.lock().replace(site);
                former.inspect(|former| former.ending.cancel());
            }
            Purpose::Call { request, freed, procedure } => {
                let site = site()?;
                site.free(&freed);
                site.traffic.lock().requests += 1;
                let mailbox = site.shared::<Mailbox>(request)?;
                let flags = [mailbox.aborted.clone(), site.ending.clone()];
                let peers = Exchanges { site: site.clone(), request, mailbox, rounds: 0.into() };
                let run = || cancel::under(&flags, || PROCEDURES.run(&procedure, &site, body));
                let answer = peers::among(Some(Arc::new(peers)), run);
                site.free(&[request]);
                return if site.ending.is_cancelled() { Err(lost()) } else { answer };
            }
            Purpose::Deliver { request, round, from, is_last } => {
                let site = site()?;
                let mailbox = site.shared::<Mailbox>(request)?;
                let delivered = decoded(body)
                    .and_then(|load| mailbox.deliver((round, from), load, is_last, &site));
                // The sender does not read the reply, and the request would wait for ever.
                delivered.unwrap_or_else(|error| mailbox.fail(error));
            }
            Purpose::Abort { request } => site()?.shared::<Mailbox>(request)?.abort(),
        }
        reply(&())
    }
}

fn require_own_release(release: &str) -> Result<()> {
    match env!("CARGO_PKG_VERSION") {
        own if own == release => Ok(()),
        own => Err(Error::plan(format!("a worker has everview {own}, and its driver {release}"))
            .with_hint("Install the same release on every node.")),
    }
}
