//! The client crate's own promises, against a real hub.

use futures_util::FutureExt;
use termlink_client::api::Fetch;
use termlink_client::protocol::limits::BATCH_MESSAGES;
use termlink_client::{Client, Draft, Home, Topic};

use crate::support::Team;

#[tokio::test]
async fn a_raw_request_leaves_out_the_message_that_its_handle_returns() {
    let team = Team::new();
    let client = connect(&team).await;
    let posted = client.post(Topic::lobby(), Draft::note("hello")).await;
    let message = posted.unwrap().id();

    client.call(Fetch { message }).await.unwrap();

    let fetched = client.messages().get(message).await.unwrap();
    assert_eq!(fetched.text(), "hello");
}

#[tokio::test]
async fn waiting_posts_belong_to_their_futures_and_keep_their_order() {
    let team = Team::new();
    let client = connect(&team).await;
    let many_posts = || -> Vec<_> {
        let drafts = (0..BATCH_MESSAGES * 3).map(|number| Draft::note(number.to_string()));
        drafts
            .map(|draft| client.post(Topic::lobby(), draft))
            .collect()
    };

    // This test has one thread, so the client takes no post before the next `await`.
    let withdrawn = many_posts();
    assert!(client.ready_to_post().now_or_never().is_none());
    drop(withdrawn);
    assert!(client.ready_to_post().now_or_never().is_some());

    let posts = many_posts();
    client.ready_to_post().await;
    for (number, post) in posts.into_iter().enumerate().rev() {
        assert_eq!(post.await.unwrap().offset, number as u64);
    }
}

async fn connect(team: &Team) -> Client {
    let hub = Home::at(team.desk.home()).unwrap().hub(None).unwrap();
    hub.connect().await.unwrap()
}
