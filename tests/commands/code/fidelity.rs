//! All that git can hold arrives as it was, or is refused.

use super::scene::{Scene, contents, sh};
use crate::support::{Run, assert_has};

/// Changes of every kind but plain edits.
const ODD_CHANGES: &str = r#"head -c 3000 /dev/urandom > data.bin; ln -s a.txt link; chmod +x a.txt; git mv b.txt moved.txt; rm c.txt; mkdir c.txt; : > c.txt/empty; for name in 'two words' '-n' '*' ':(top)x' 'q"uo\te' 'Grüße' "$(printf 'new\nline')"; do echo odd > "./$name"; done"#;

#[test]
fn binary_files_links_modes_renames_and_odd_names_arrive() {
    let scene = Scene::new();
    scene.edit(ODD_CHANGES);
    scene.assert_code_arrives();
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf8_arrives() {
    let scene = Scene::new();
    scene.edit(r#"echo odd > "$(printf 'caf\351')""#);
    scene.assert_code_arrives();
}

#[test]
fn binary_files_links_modes_renames_and_odd_names_come_back_as_a_patch() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.complete(ODD_CHANGES);

    scene.edit(&format!("termlink job diff {id} | git apply"));
    let [mut theirs, mut mine] =
        [scene.worktree(&id), scene.desk.dir("work")].map(|top| contents(&top));
    theirs.retain(|path, _| !path.starts_with(".git"));
    mine.retain(|path, _| !path.starts_with(".git"));
    assert_eq!(mine, theirs);
}

#[test]
fn a_change_that_is_only_in_the_index_arrives() {
    let scene = Scene::new();
    scene.edit("echo staged > a.txt; git add a.txt; echo one > a.txt; git rm -q --cached b.txt");
    scene.assert_code_arrives();
}

#[test]
fn a_file_that_is_only_announced_to_git_arrives() {
    let scene = Scene::new();
    scene.edit("echo new > new.txt; git add --intent-to-add new.txt");
    let _worker = scene.worker();
    assert_eq!(scene.printed(&scene.start("w", "cat new.txt")), "new");
}

#[test]
fn untracked_files_arrive_whatever_the_settings_of_git_status() {
    let scene = Scene::new();
    scene.edit("git config status.showUntrackedFiles no; mkdir new; touch new/1 new/2 new/3");
    scene.assert_code_arrives();
}

#[test]
fn line_ends_follow_the_settings_of_each_clone() {
    let scene = Scene::new();
    scene.edit(r"git config core.autocrlf true; git config core.safecrlf true; printf 'one\r\ntwo\r\n' > a.txt; echo lf > lf.txt");
    let _worker = scene.worker();

    let id = scene.complete("echo three >> a.txt");
    assert_eq!(
        std::fs::read(scene.worktree(&id).join("a.txt")).unwrap(),
        b"one\ntwo\nthree\n"
    );
    scene.edit(&format!(
        "termlink job diff {id} | git -c core.safecrlf=false apply"
    ));
    assert_eq!(
        std::fs::read(scene.desk.dir("work").join("a.txt")).unwrap(),
        b"one\r\ntwo\r\nthree\r\n"
    );
}

#[test]
fn a_worker_that_converts_line_ends_reports_no_change_for_that() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    sh(&scene.server, "repo", "git config core.autocrlf true");
    let _worker = scene.worker();

    let id = scene.complete("touch a.txt b.txt new/e.txt");
    assert!(scene.completed(&id)["changes"].is_null());
}

#[test]
fn a_detached_head_arrives() {
    let scene = Scene::new();
    scene.edit(
        "git checkout -q --detach; echo two > a.txt; git commit -qam two; echo three > a.txt",
    );
    scene.assert_code_arrives();
}

#[test]
fn shallow_clones_on_both_sides_exchange_code() {
    let scene = Scene::new();
    let push = |word: &str| {
        scene.edit(&format!(
            "echo {word} >> b.txt; git commit -qam {word}; git push -q"
        ))
    };
    push("two");
    scene.clone_on(&scene.server, "repo", "--depth 1");
    push("three");
    push("four");
    scene.clone_on(&scene.desk, "work", "--depth 1");
    scene.leave_work_unfinished();
    scene.assert_code_arrives();

    let _worker = scene.worker();
    let branch = scene.fetch(&scene.complete("echo result > r.txt"));
    assert_eq!(scene.edit(&format!("git show {branch}:r.txt")), "result");
}

#[test]
fn a_shallow_worker_gets_a_commit_that_is_older_than_its_clone() {
    let scene = Scene::new();
    scene.edit(
        "echo two > a.txt; git commit -qam two; git push -q; git checkout -qb old HEAD~; touch new",
    );
    scene.clone_on(&scene.server, "repo", "--depth 1");
    scene.assert_code_arrives();
}

#[test]
fn a_partial_clone_gets_the_code() {
    let scene = Scene::new();
    sh(
        &scene.desk,
        "remote.git",
        "git config uploadpack.allowFilter true",
    );
    scene.clone_on(&scene.server, "repo", "--filter=blob:none");
    scene.edit("seq 200 > b.txt; git commit -qam two; git push -q; echo more >> b.txt");
    scene.leave_work_unfinished();
    scene.assert_code_arrives();
}

#[test]
fn clones_with_no_remote_exchange_code() {
    let scene = Scene::new();
    scene.edit("git remote remove origin");
    sh(&scene.server, "repo", "git remote remove origin");
    scene.leave_work_unfinished();
    scene.assert_code_arrives();

    let _worker = scene.worker();
    let branch = scene.fetch(&scene.complete("echo result > r.txt"));
    assert_eq!(scene.edit(&format!("git show {branch}:r.txt")), "result");
}

#[test]
fn a_job_that_is_started_in_a_subfolder_gets_the_whole_checkout() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _worker = scene.worker();

    let mut start = scene.desk.command("job start w task --json");
    let started = Run::of(start.current_dir(scene.desk.dir("work/new")), b"").json();
    let id = started["job"]["id"].as_str().unwrap();
    scene.completed(id);
    scene.assert_same_code(&scene.worktree(id));
}

#[test]
fn an_unfinished_merge_is_refused() {
    let scene = Scene::new();
    scene.edit(
        "git checkout -qb other; echo x > a.txt; git commit -qam x
         git checkout -q main; echo y > a.txt; git commit -qam y; git merge -q other || true",
    );
    let _worker = scene.worker();
    assert_has(&scene.refusal("w"), "a.txt has a conflict");

    scene.edit("git add a.txt");
    assert_has(&scene.refusal("w"), "a merge is in progress");
}

fn with_submodule() -> Scene {
    let scene = Scene::new();
    sh(
        &scene.desk,
        "library",
        "git init -q; echo lib > lib.txt; git add .; git commit -qm lib",
    );
    scene.edit("git submodule -q add ../library vendor; git commit -qm vendor; git push -q");
    scene
}

#[test]
fn a_submodule_is_checked_out() {
    with_submodule().assert_code_arrives();
}

#[test]
fn a_submodule_that_was_moved_to_a_pushed_commit_arrives_there() {
    let scene = with_submodule();
    sh(
        &scene.desk,
        "library",
        "echo newer > lib.txt; git commit -qam newer",
    );
    scene.edit("git -C vendor pull -q");
    scene.assert_code_arrives();
}

#[test]
fn work_inside_a_submodule_is_refused_until_it_is_pushed() {
    let scene = with_submodule();
    let _worker = scene.worker();

    scene.edit("echo mine > vendor/lib.txt");
    assert_has(&scene.refusal("w"), "vendor is a repository of its own");
    scene.edit("git -C vendor commit -qam mine");
    assert_has(
        &scene.refusal("w"),
        "vendor is a submodule at a commit that is not pushed",
    );
}

#[test]
fn a_job_names_the_submodule_whose_changes_stay_behind() {
    let scene = with_submodule();
    let _worker = scene.worker();

    let job = scene.completed(&scene.start("w", "echo theirs | tee vendor/lib.txt a.txt"));
    assert_eq!(job["changes"]["files"][0], "a.txt");
    assert_eq!(job["changes"]["omitted"][0], "vendor");
}

fn with_lfs() -> Scene {
    let scene = Scene::new();
    sh(&scene.server, "repo", "git lfs install");
    scene.edit(
        "git remote set-url origin file://$(cd ../remote.git; pwd); git lfs install; git lfs track '*.psd'
         echo picture > art.psd; git add .; git commit -qm art; git push -q",
    );
    scene
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_content_that_is_pushed_arrives() {
    let scene = with_lfs();
    scene.edit("echo two > a.txt");
    scene.assert_code_arrives();
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_content_that_is_not_pushed_is_refused() {
    let scene = with_lfs();
    let _worker = scene.worker();

    for step in ["echo newer > art.psd", "git commit -qam newer"] {
        scene.edit(step);
        assert_has(&scene.refusal("w"), "art.psd is kept by Git LFS");
    }
}

#[test]
#[ignore = "needs git-lfs"]
fn a_job_names_the_lfs_content_that_stays_behind() {
    let scene = with_lfs();
    let _worker = scene.worker();

    let job =
        scene.completed(&scene.start("w", "echo theirs | tee art.psd a.txt; git commit -qam art"));
    assert_eq!(job["changes"]["files"], serde_json::json!(["a.txt"]));
    assert_eq!(job["changes"]["omitted"][0], "art.psd");
}

#[test]
fn a_sparse_clone_gives_a_job_all_files() {
    let scene = Scene::new();
    scene.edit(
        "mkdir docs src; echo x > docs/a; echo x > src/b; echo x > src/c
         git add .; git commit -qm folders; git push -q",
    );
    sh(
        &scene.server,
        "repo",
        "git pull -q; git sparse-checkout set docs",
    );
    scene.edit("echo mine >> src/b; mkdir lib; echo new > lib/d");

    scene.assert_code_arrives();
    assert!(!scene.server.dir("repo").join("src").exists());
}

#[test]
fn no_setting_of_the_workers_clone_makes_changes_of_what_was_sent() {
    let scene = Scene::new();
    scene.edit(
        r"echo run > new.sh; chmod +x a.txt new.sh; ln -s a.txt link
          printf 'one\r\n' > dos.txt; printf 'two\r\n' > c.txt",
    );
    let settings = "git config core.fileMode false; git config core.symlinks false
                    git config core.autocrlf true";
    sh(&scene.server, "repo", settings);
    let _worker = scene.worker();

    let id = scene.complete("echo more >> b.txt");

    let changed = scene.completed(&id)["changes"]["files"].clone();
    assert_eq!(changed, serde_json::json!(["b.txt"]));
}
