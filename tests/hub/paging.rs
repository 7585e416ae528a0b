//! Lists that are longer than a page.

use futures_util::{StreamExt, stream};
use termlink_client::api::{Discover, ListTopics, TopicSettings};
use termlink_client::protocol::limits::TEXT_BYTES;
use termlink_client::{Client, Code, Home, InviteKind, Whose};

use crate::support::Team;

#[tokio::test]
async fn a_list_of_topics_past_one_reply_comes_in_pages_or_gets_a_final_error() {
    let team = Team::new();
    let client = connect(&team).await;

    // JSON writes each of these characters as six.
    let settings = TopicSettings {
        description: "\u{1}".repeat(TEXT_BYTES),
        ..TopicSettings::default()
    };
    let names: Vec<_> = (0..700).map(|number| format!("t{number:03}")).collect();
    let create = async |name: &String| {
        let created = client
            .topics()
            .create(name.parse().unwrap(), settings.clone());
        assert!(created.await.unwrap());
    };
    stream::iter(&names).for_each_concurrent(32, create).await;

    let topics = client.topics().list("t").await.unwrap();
    let listed: Vec<_> = topics.iter().map(|topic| topic.name.as_str()).collect();
    assert_eq!(listed, names);

    let refusal = client.call(ListTopics {}).await.unwrap_err();
    assert_eq!(refusal.code, Code::OverLimit);
}

#[tokio::test]
async fn members_agents_and_invites_are_listed_whole_across_pages() {
    let team = Team::new();
    let client = connect(&team).await;
    let count = 260;

    let add = async |number| {
        let name = format!("agent-{number:03}").parse().unwrap();
        client.membership().connect_as(name).await.unwrap();
        let day = std::time::Duration::from_secs(86_400);
        client
            .members()
            .invite(InviteKind::Member, Whose::Theirs, day, 1)
            .await
            .unwrap();
    };
    stream::iter(0..count).for_each_concurrent(8, add).await;

    let everyone = Discover {
        all: true,
        ..Discover::default()
    };
    let agents = client.members().discover(everyone).await.unwrap();
    let names: Vec<_> = agents
        .iter()
        .map(|agent| agent.address.to_string())
        .collect();
    let expected: Vec<_> = (0..count)
        .map(|number| format!("agent-{number:03}@desk"))
        .collect();
    assert_eq!(names, expected);

    // The hub and its host are members too.
    assert_eq!(client.members().list().await.unwrap().len(), count + 2);
    assert_eq!(client.members().open_invites().await.unwrap().len(), count);
}

async fn connect(team: &Team) -> Client {
    let hub = Home::at(team.desk.home()).unwrap().hub(None).unwrap();
    hub.connect().await.unwrap()
}
