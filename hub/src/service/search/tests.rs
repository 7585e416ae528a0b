use termlink_protocol::Draft;
use termlink_protocol::api::ReadThread;

use super::*;
use crate::service::mail::tests::lab::{Lab, shown};

#[tokio::test]
async fn a_page_of_a_thread_costs_about_the_same_however_long_the_thread_is() {
    let small = cost_of_a_middle_page(5).await;
    let large = cost_of_a_middle_page(50).await;
    assert!(large < small * 3 / 2, "{small} reads became {large}");
}

async fn cost_of_a_middle_page(rounds: usize) -> usize {
    let lab = Lab::new().await;
    let topics = [lab.topic("a").await, lab.topic("b").await];
    let mut ids = Vec::new();
    for _ in 0..rounds {
        for topic in &topics {
            ids.extend(lab.post(topic, drafts(70)).await);
        }
    }

    let after = Some(ids[ids.len() / 2]);
    let page = async {
        let request = ReadThread {
            thread: thread(),
            after,
        };
        assert!(lab.bob.read_thread(request).await.unwrap().response.more);
    };
    lab.cost(page).await.reads
}

#[tokio::test]
async fn the_pages_of_a_thread_hold_each_kept_message_once_in_order() {
    let lab = Lab::new().await;
    let mut topics = Vec::new();
    for number in 0..12 {
        topics.push(lab.topic(&format!("t{number}")).await);
    }
    for round in 0..60 {
        let topic = &topics[round * 7 % 12];
        lab.post(topic, drafts([1, 2, 40, 3][round % 4])).await;
        lab.post(topic, vec![Draft::note("in no thread")]).await;
    }
    lab.keep_newest(&topics[2], 100).await;

    let all = lab.hub.list(schema::thread(&thread())).await.unwrap();
    let mut kept = lab.hub.keep_readable(&lab.bob.identity, all).await.unwrap();
    kept.sort_by_key(Position::of);

    let mut read = Vec::new();
    loop {
        let request = ReadThread {
            thread: thread(),
            after: read.last().copied(),
        };
        let page = lab.bob.read_thread(request).await.unwrap();
        read.extend(shown(&page.records));
        if !page.response.more {
            break;
        }
    }
    assert!(read.len() > 2 * LISTED_MESSAGES);
    assert_eq!(read, kept.iter().map(MessageRef::id).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_search_covers_more_topics_than_it_lists_at_once() {
    let lab = Lab::new().await;
    for number in 0..TOPICS_AT_ONCE + 10 {
        let topic = lab.topic(&format!("t{number}")).await;
        lab.post(&topic, vec![Draft::note("a needle")]).await;
    }

    let request = Search {
        words: vec!["needle".to_owned()],
        ..Search::default()
    };
    let found = lab.bob.search(request).await.unwrap();
    assert_eq!(found.records.len(), TOPICS_AT_ONCE + 10);
}

#[tokio::test]
async fn a_message_that_expires_after_it_was_listed_is_left_out_of_the_page() {
    let lab = Lab::new().await;
    let topic = lab.topic("a").await;
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.extend(lab.post(&topic, drafts(1)).await);
    }
    let listed = lab.hub.list(schema::thread(&thread())).await.unwrap();

    lab.keep_newest(&topic, 1).await;
    lab.sweep().await;

    let page = lab.bob.load_messages(&listed, None).await.unwrap();
    assert_eq!(shown(&page.records), ids[2..]);
    assert!(!page.response.more);
}

fn drafts(count: usize) -> Vec<Draft> {
    vec![Draft::note("text").thread(&thread()); count]
}

fn thread() -> ThreadId {
    "T-1".parse().unwrap()
}
