use termlink_protocol::Draft;
use termlink_protocol::api::PruneNotes;

use super::*;
use crate::service::mail::tests::lab::Lab;

#[tokio::test]
async fn a_save_and_a_match_cost_no_more_among_ten_times_the_notes_and_versions() {
    let small = cost_of_a_save_and_a_match(200).await;
    let large = cost_of_a_save_and_a_match(2000).await;
    assert!(large <= small + 10, "{small} reads became {large}");
}

async fn cost_of_a_save_and_a_match(count: usize) -> usize {
    let lab = Lab::new().await;
    let others = (0..count).map(|number| save("main", &format!("fix-{number}")));
    lab.post(&topic(), others.collect()).await;
    lab.post(&topic(), vec![save("main", "plan"); count]).await;
    lab.post(&topic(), vec![save("side", "plan")]).await;
    lab.sweep().await;

    let work = async {
        lab.post(&topic(), vec![save("main", "plan")]).await;
        let mut by_slug = PageNotes::new(topic());
        by_slug.branch = Some("main".to_owned());
        by_slug.slug = Some("plan".to_owned());
        assert_eq!(select(&lab, by_slug).await[0].versions, count as u64 + 1);

        let mut by_words = PageNotes::new(topic());
        by_words.words = NoteEntry::words_of("fix 77");
        assert_eq!(select(&lab, by_words).await.len(), 1);

        let mut branches = PageNotes::new(topic());
        branches.one_per_branch = true;
        assert_eq!(select(&lab, branches).await.len(), 2);
    };
    let reads = lab.cost(work).await.reads;

    assert_eq!(select(&lab, PageNotes::new(topic())).await.len(), count + 2);
    reads
}

#[tokio::test]
async fn pruning_goes_in_steps_and_a_deleted_topic_leaves_no_index() {
    let lab = Lab::new().await;
    lab.post(&topic(), vec![save("main", "plan"); 1100]).await;

    let mut request = PruneNotes::new(topic());
    let first = lab.bob.prune_notes(request.clone()).await.unwrap();
    request.from = first.next;
    let second = lab.bob.prune_notes(request).await.unwrap();
    assert_eq!(first.erased + second.erased, 1099);
    assert_eq!(second.next, None);
    assert!(lab.bob.verify(topic()).await.unwrap().is_empty());

    lab.alice.delete_topic(topic(), None).await.unwrap();
    assert_eq!(lab.bob.list_notes(topic()).await.unwrap(), []);
    lab.sweep().await;
    assert_eq!(lab.count_keys("notebook").await, 0);

    lab.post(&topic(), vec![save("main", "plan")]).await;
    assert_eq!(select(&lab, PageNotes::new(topic())).await[0].versions, 1);
}

#[tokio::test]
async fn a_list_of_events_that_fits_no_reply_is_refused_before_its_end() {
    let lab = Lab::new().await;
    // JSON takes six bytes for each of these characters.
    let long_branch = "\u{1}".repeat(4000);
    lab.post(&topic(), vec![save(&long_branch, "plan"); 720])
        .await;
    lab.post(&topic(), vec![save("main", "plan"); 1000]).await;

    let list = async {
        let error = lab.bob.list_notes(topic()).await.unwrap_err();
        assert_eq!(error.code, Code::OverLimit);
    };
    assert!(lab.cost(list).await.reads < 1000);
}

async fn select(lab: &Lab, mut request: PageNotes) -> Vec<NoteEntry> {
    let mut notes = Vec::new();
    loop {
        let page = lab.bob.page_notes(request.clone()).await.unwrap();
        notes.extend(page.items);
        request.after = page.next;
        if request.after.is_none() {
            return notes;
        }
    }
}

fn save(branch: &str, slug: &str) -> Draft {
    Draft::new(NoteEvent::SAVE, "text")
        .with(NoteEvent::BRANCH, branch)
        .with(NoteEvent::SLUG, slug)
}

fn topic() -> Topic {
    "handoff:1".parse().unwrap()
}
