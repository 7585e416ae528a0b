//! Deleting topics, and what comes after.

use termlink_client::api::{DeleteTopicOnce, TopicSettings};
use termlink_client::{BatchId, Home, Topic};

use crate::support::{Team, assert_has, each};

#[test]
fn an_id_from_a_deleted_topic_never_reads_as_delivered() {
    let team = Team::new();
    let desk = &team.desk;
    let post = "channel post builds --ensure-topic --payload green --client-msg-id build-7";
    desk.json(post);
    desk.json("channel delete builds");

    assert_has(&desk.fails(post, 7, "conflict"), "has been deleted");
    desk.json("channel set builds --retention days:1");
    desk.fails(post, 7, "conflict");

    let other = "channel post builds --payload green --client-msg-id build-8";
    assert_eq!(desk.json(other)["duplicate"], false);
    assert_eq!(desk.json(other)["duplicate"], true);
}

#[tokio::test]
async fn a_repeated_deletion_succeeds_and_spares_a_later_topic() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let hub = Home::at(team.desk.home()).unwrap().hub(None).unwrap();
    let client = hub.connect().await.unwrap();
    let plans: Topic = "plans".parse().unwrap();
    let deletion = || DeleteTopicOnce::new(plans.clone(), BatchId::named("one deletion"));

    let settings = TopicSettings::default();
    client
        .topics()
        .create(plans.clone(), settings)
        .await
        .unwrap();
    client.call(deletion()).await.unwrap();
    team.desk.json("channel delete plans");
    laptop.fails("channel delete plans", 3, "unknown_topic");

    laptop.json("channel post plans --ensure-topic --payload later");
    client.call(deletion()).await.unwrap();
    let messages = laptop.stream("channel subscribe plans");
    assert_eq!(each(&messages, "payload")[0], "later");
}

#[test]
fn the_name_of_a_private_topic_stays_private() {
    let team = Team::new();
    let laptop = team.join("laptop");
    laptop.json("channel create keys --private");

    laptop.json("channel delete keys");
    laptop.json("channel post keys --ensure-topic --payload secret");
    team.desk.fails("channel subscribe keys", 5, "forbidden");

    laptop.json("channel delete keys");
    assert_has(
        &laptop.run("channel create keys").ok(),
        "as a private topic",
    );
}

#[test]
fn topics_of_notes_are_counted_and_an_admin_deletes_them() {
    let mut team = Team::new();
    team.restart_with("--max-topics 1");
    let laptop = team.join("laptop");
    let save = |repository| format!("channel post handoff:{repository} --payload note");

    laptop.json(&save("aaaa"));
    laptop.json(&save("aaaa"));
    assert_has(
        &laptop.fails(&save("bbbb"), 2, "over_limit"),
        "--max-topics",
    );

    laptop.fails("channel delete handoff:aaaa", 5, "forbidden");
    team.desk.json("channel delete handoff:aaaa");
    laptop.json(&save("bbbb"));
}
