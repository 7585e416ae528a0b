//! What mail costs the store as it piles up, and what is left of it once it has expired.

pub(crate) mod lab;
mod model;

use termlink_protocol::api::{Advance, CheckIn, Inbox, Mark, Right, SetRight, Stage};
use termlink_protocol::limits::LISTED_MESSAGES;
use termlink_protocol::{MessageId, Target, Topic};

use self::lab::{Lab, shown};
use crate::model::mailbox::{Mailbox, Stamps, Wake};
use crate::model::schema;
use crate::store::Reclaim;
use crate::util::now;

#[tokio::test]
async fn a_backlog_ten_times_as_long_costs_no_more() {
    let small = backlog_costs(400).await;
    let large = backlog_costs(4000).await;

    for (small, large) in small.into_iter().zip(large) {
        assert!(large <= small + 20, "{small} reads became {large}");
    }
}

/// The reads of a hook, a page and a cursor: with new mail, notified mail and hidden mail.
async fn backlog_costs(count: usize) -> Vec<usize> {
    let lab = Lab::new().await;
    let topic = lab.topic("busy").await;
    let ids = lab.mail(&topic, count).await;
    lab.bob.check_in(CheckIn::default()).await.unwrap();

    let mut costs = vec![cost_of_looking(&lab, count, LISTED_MESSAGES).await];
    mark(&lab, &ids, Stage::Notified).await;
    costs.push(cost_of_looking(&lab, count, 0).await);

    let advance = async {
        let topic = topic.clone();
        lab.bob
            .advance_cursor(Advance { topic, up_to: 4 })
            .await
            .unwrap();
    };
    costs.push(lab.cost(advance).await.reads);

    set_right(&lab, &topic, Right::None).await;
    costs.push(cost_of_looking(&lab, 0, 0).await);
    costs
}

async fn cost_of_looking(lab: &Lab, unread: usize, fresh: usize) -> usize {
    let look = async {
        let news = lab.bob.check_in(CheckIn::default()).await.unwrap();
        assert_eq!(news.unread, unread as u64);
        assert_eq!(news.fresh.len(), fresh);

        let one = Inbox {
            limit: Some(1),
            ..Inbox::default()
        };
        let page = shown(&lab.bob.inbox(one).await.unwrap().records);
        let besides = lab.bob.count_unread(page).await.unwrap();
        assert_eq!(besides, unread.saturating_sub(1) as u64);

        let counts = lab.alice.list_unread().await.unwrap();
        assert_eq!(counts[&lab.bob.identity.fingerprint()], unread as u64);
    };
    lab.cost(look).await.reads
}

#[tokio::test]
async fn a_mark_among_the_gaps_of_an_older_hub_writes_little() {
    let lab = Lab::new().await;
    let topic = lab.topic("busy").await;
    let ids = lab.mail(&topic, 3000).await;
    let read: Vec<_> = ids.iter().copied().step_by(2).collect();
    mark_read_without_queues(&lab, &read).await;

    mark(&lab, &ids[1..2], Stage::Read).await;
    let cost = lab.cost(mark(&lab, &ids[1501..1502], Stage::Read)).await;
    assert!(cost.written_bytes < 6000 && cost.reads < 50, "{cost:?}");

    let mut unread: Vec<_> = ids.iter().copied().skip(3).step_by(2).collect();
    unread.retain(|id| *id != ids[1501]);
    assert_eq!(whole_inbox(&lab).await, unread);

    // With all read, the mailbox is exact again for a hub that keeps no queues.
    mark(&lab, &unread, Stage::Read).await;
    let mailbox = lab.hub.mailbox(lab.bob.identity.fingerprint()).await;
    assert_eq!(mailbox.unwrap().unread.len(), 1);
    assert_eq!(lab.count_keys("backlog").await, 0);
}

#[tokio::test]
async fn a_hub_that_cannot_write_still_lists_and_counts_a_backlog() {
    let lab = Lab::new().await;
    let topic = lab.topic("busy").await;
    let mut ids = lab.mail(&topic, 100).await;
    lab.bob.check_in(CheckIn::default()).await.unwrap();
    ids.extend(lab.mail(&topic, 1100).await);

    lab.fill_disk();
    assert_eq!(lab.bob.count_unread(Vec::new()).await.unwrap(), 1200);
    assert_eq!(whole_inbox(&lab).await, ids);
}

#[tokio::test]
async fn stamps_hops_and_queues_go_with_their_messages() {
    let lab = Lab::new().await;
    let topic = lab.topic("busy").await;
    wake_alice(&lab, 3).await;
    for _ in 0..12 {
        let ids = lab.mail(&topic, 10).await;
        mark(&lab, &ids, Stage::Notified).await;
    }
    assert_eq!(lab.bob.count_unread(Vec::new()).await.unwrap(), 120);
    assert_eq!(stamps_and_hops(&lab).await, (120, 12));

    lab.keep_newest(&topic, 105).await;
    lab.sweep().await;
    assert_eq!(stamps_and_hops(&lab).await, (105, 11));

    // An older hub frees the records, and leaves their keys behind.
    lab.keep_newest(&topic, 15).await;
    lab.hub
        .store
        .reclaim(Reclaim::Thorough, now())
        .await
        .unwrap();
    lab.sweep().await;
    assert_eq!(stamps_and_hops(&lab).await, (15, 2));
    assert_eq!(lab.bob.count_unread(Vec::new()).await.unwrap(), 15);

    lab.alice.delete_topic(topic.clone(), None).await.unwrap();
    mark(&lab, &[MessageId::new(&topic, 119)], Stage::Read).await;
    lab.sweep().await;
    assert_eq!(stamps_and_hops(&lab).await, (0, 0));
    assert_eq!(lab.count_keys("backlog").await, 0);
}

async fn stamps_and_hops(lab: &Lab) -> (usize, usize) {
    (
        lab.count_keys("stamp/").await,
        lab.count_keys("hops/").await,
    )
}

async fn mark(lab: &Lab, ids: &[MessageId], stage: Stage) {
    for ids in ids.chunks(LISTED_MESSAGES) {
        let ids = ids.to_vec();
        lab.bob.mark(Mark { ids, stage }).await.unwrap();
    }
}

/// Marks mail as a hub does that keeps no queues, and as many ranges as it takes.
async fn mark_read_without_queues(lab: &Lab, ids: &[MessageId]) {
    let bob = lab.bob.identity.fingerprint();
    let mut mailbox = Mailbox {
        unread: lab.hub.mailbox(bob).await.unwrap().unread,
        ..Mailbox::default()
    };
    let stamps = Stamps {
        notified: None,
        read: Some(now()),
    };

    let mut tx = lab.hub.transaction();
    for mail in lab.hub.find_mail(bob, ids).await.unwrap() {
        mailbox.mark_read(mail.serial);
        tx.put(schema::stamps(mail.message.id()).at(bob), &stamps);
    }
    tx.put(schema::mailbox(bob), &mailbox);
    tx.commit().await.unwrap();
}

/// Puts the mail that alice sends next after `hops` wake-ups in a row.
async fn wake_alice(lab: &Lab, hops: u32) {
    let mailbox = Mailbox {
        woken: Some(Wake { hops, at: now() }),
        ..Mailbox::default()
    };
    let mut tx = lab.hub.transaction();
    tx.put(schema::mailbox(lab.alice.identity.fingerprint()), &mailbox);
    tx.commit().await.unwrap();
}

async fn set_right(lab: &Lab, topic: &Topic, right: Right) {
    let request = SetRight {
        topic: topic.clone(),
        target: Target::Fingerprint(lab.bob.identity.fingerprint()),
        right,
    };
    lab.alice.set_right(request).await.unwrap();
}

async fn whole_inbox(lab: &Lab) -> Vec<MessageId> {
    let mut ids = Vec::new();
    loop {
        let request = Inbox {
            after: ids.last().copied(),
            ..Inbox::default()
        };
        let page = lab.bob.inbox(request).await.unwrap();
        ids.extend(shown(&page.records));
        if !page.response.more {
            return ids;
        }
    }
}
