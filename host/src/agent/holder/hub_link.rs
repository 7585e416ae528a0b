//! The holder's side of the connection: staying online, and keeping its state in step with the hub.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use termlink_client::api::{Activity, Arrivals, CheckIn, GetJob, ListJobs, Register, Stage};
use termlink_client::job::State as JobState;
use termlink_client::{
    Client, Code, Error, Membership, Name, Result, Session, Timeout, is_transient,
};
use tokio::sync::watch;

use super::{Shared, claims, questions, until, update, waits};
use crate::agent::serving::serve_commands;

/// Keeps a holder's agent online. If the hub turns it away, the agent is told why.
pub(super) async fn run(
    hub: &Membership,
    name: &Name,
    mut profile: Register,
    shared: &Shared,
) -> Infallible {
    let mut last_refusal = None;
    loop {
        let online = |client, session| follow_hub(client, session, &profile, shared);
        let failed = || update(shared, |state| state.has_tried_hub = true);
        let refusal = reconnecting(hub, name, &profile, online, failed).await;
        profile.take_over = false;

        let is_news = last_refusal.as_ref() != Some(&refusal);
        if is_news {
            tracing::warn!("{refusal}");
        }
        update(shared, |state| {
            state.has_been_online = false;
            if is_news {
                state.refusal = Some(refusal.clone());
            }
        });
        last_refusal = Some(refusal);

        // Someone may put it right, as by retiring a revoked name. A later turn finds out.
        tokio::time::sleep(RETRY_AFTER_REFUSAL).await;
        let refused_at = Instant::now();
        until(shared, |state| state.last_event > refused_at).await;
    }
}

/// Keeps an agent that has no hooks online in the same way. `tried` changes after each attempt.
pub async fn keep_online(
    hub: Membership,
    name: Name,
    profile: Register,
    tried: watch::Sender<()>,
) -> Error {
    let online = |_, mut session: Session| {
        tried.send_replace(());
        async move { session.lost().await }
    };
    reconnecting(&hub, &name, &profile, online, || tried.send_replace(())).await
}

/// Registers an agent and runs `online`, again and again, until the hub turns it away for good.
/// `failed` is called after each attempt that fails, as when the hub is down.
async fn reconnecting<F: Future<Output = Error>>(
    hub: &Membership,
    name: &Name,
    profile: &Register,
    online: impl Fn(Client, Session) -> F,
    failed: impl Fn(),
) -> Error {
    let hub = hub.clone().with_timeout(Timeout::default());
    loop {
        let attempt = async {
            let client = hub.connect_as(name.clone()).await?;
            let session = client.register(profile.clone()).await?;
            tokio::select! {
                problem = online(client.clone(), session) => Err(problem),
                never = serve_commands(client.clone()) => Ok(never),
            }
        };
        let Err(problem) = attempt.await;
        failed();

        // A conflict passes too: the hub may still hold a session that died with its network.
        if !is_transient(&problem) && problem.code != Code::Conflict {
            return problem;
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn follow_hub(
    client: Client,
    mut session: Session,
    profile: &Register,
    shared: &Shared,
) -> Error {
    let updater = session.updater();
    let publish_reach = async {
        let mut published = None;
        loop {
            until(shared, |state| state.reach() != published).await;
            published = shared.borrow().reach();

            let mut profile = profile.clone();
            profile
                .capabilities
                .extend(published.and_then(|name| name.parse().ok()));
            updater.set(profile);
        }
    };

    let follow = async {
        loop {
            // All starts afresh on a new link, since the hub may have been restarted or restored.
            let epoch = client.epoch();
            let outcome = tokio::select! {
                            renewed = session.renewed() => renewed,
                            Err(problem) = follow_mail(&client, shared) => Err(problem),
                            Err(problem) = follow_jobs(&client, shared) => Err(problem),
                            never = claims::follow(&client, shared) => match never {},
            never = waits::publish(&client, shared) => match never {},
            never = questions::follow(&client, shared) => match never {},
            never = follow_own_user(&client, shared) => match never {},
                        };
            // A cursor that a restore has made void is only a reason to start afresh.
            if let Err(problem) = outcome
                && (problem.code != Code::Conflict || client.epoch() == epoch)
            {
                return problem;
            }
            update(shared, |state| state.mail.forget_known());
        }
    };
    tokio::select! {
        problem = follow => problem,
        problem = publish_reach => problem,
    }
}

async fn follow_mail(client: &Client, shared: &Shared) -> Result<Infallible> {
    // The cursor comes before the first check-in, so that no mail can slip between the two.
    let mut cursor = client.wait(Arrivals { from: None }).await?;
    update(shared, |state| state.needs_check_in = true);

    let arrivals = async {
        loop {
            cursor = client.internal().next_arrival(cursor).await?;
            update(shared, |state| {
                state.arrivals += 1;
                state.needs_check_in = true;
            });
        }
    };
    let check_ins = async {
        loop {
            until(shared, |state| state.needs_check_in).await;
            check_in(client, shared).await?;
        }
    };
    tokio::select! {
        failed = arrivals => failed,
        failed = check_ins => failed,
    }
}

/// Reports what the agent does and has been told, and learns what is new.
async fn check_in(client: &Client, shared: &Shared) -> Result<()> {
    let (request, notified, arrivals) = update(shared, |state| {
        state.needs_check_in = false;
        state.is_checking_in = true;
        state.mail.enter_epoch(client.epoch());

        // Until a hook has fired there is nothing to say, and another holder may know more.
        let is_known = state.activity != Activity::Unknown || state.has_hooks;
        let request = CheckIn {
            activity: is_known.then_some(state.activity),
            prompted: std::mem::take(&mut state.prompted),
            details: Some(Box::new(state.details())),
        };
        (request, state.mail.unreported.clone(), state.arrivals)
    });
    let prompted = request.prompted;
    let (news, ()) = tokio::try_join!(
        client.wait(request),
        client.mail().mark(&notified, Stage::Notified)
    )?;

    update(shared, |state| {
        state.mail.unreported.retain(|id| !notified.contains(id));
        let now = Instant::now();
        if !state.runs_for_worker {
            state.note_held_mail(&news);
            if prompted {
                state.mail.note_prompt(&news, now);
            }
            state.mail.update(news, now);
        }
        state.needs_check_in |= state.has_receipts_to_report();
        state.arrivals_shown = arrivals;
        state.is_checking_in = false;
        state.has_tried_hub = true;
        state.has_been_online = true;
        state.refusal = None;
    });
    Ok(())
}

/// Keeps the addresses of the agent's person up to date, so that a hook need not ask the hub.
async fn follow_own_user(client: &Client, shared: &Shared) -> Infallible {
    loop {
        let last_event = shared.borrow().last_event;
        if let Ok(hosts) = client.persons().my_hosts().await {
            update(shared, |state| {
                state.own_user = hosts.into_iter().map(|host| host.address).collect()
            });
        }
        tokio::time::sleep(RETRY_AFTER_REFUSAL).await;
        until(shared, |state| state.last_event != last_event).await;
    }
}

/// Keeps the list of jobs on which the agent owes a report.
async fn follow_jobs(client: &Client, shared: &Shared) -> Result<Infallible> {
    let me = client.identity().fingerprint();
    let list = |known| {
        client.wait(ListJobs {
            active: true,
            known,
        })
    };

    let mut jobs = list(None).await?;
    loop {
        let known = jobs.iter().map(|job| (job.id, job.updated)).collect();
        jobs.retain(|job| job.state == JobState::Working && job.owner_id == Some(me));
        update(shared, |state| {
            state.owed_reports = jobs.iter().map(|job| (job.id, job.turn)).collect();
        });

        // A job that ends only drops out of the list, so each owed one is watched by itself.
        let mut owed: FuturesUnordered<_> = jobs
            .iter()
            .map(|job| {
                client.wait(GetJob {
                    job: job.id,
                    after: Some(job.updated),
                })
            })
            .collect();
        jobs = tokio::select! {
            changed = list(Some(known)) => changed?,
            Some(_) = owed.next() => list(None).await?,
        };
    }
}

const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(3);
