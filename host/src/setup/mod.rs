//! Putting termlink into a harness's files, checking it there, and taking it out again.

mod change;
mod check;
mod ignore;
mod installed;
mod json;
mod toml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use termlink_client::files::IoContext;
use termlink_client::{Code, Home, Result};

pub use self::change::{Action, Change};
use self::change::{Goal, UndoStore};
pub use self::check::outdated_version;
use self::installed::Installed;
use crate::agent::choices::Choices;
use crate::agent::sessions;
use crate::harness::Harness;
use crate::harness::settings::{Allow, Content, ListItem, Scope, Setup, Tool, read_text};
use crate::skills::{SKILLS, Skill};
use crate::sys::{detach, git};

/// One harness in one scope.
#[derive(Clone)]
pub struct Installer {
    harness: Harness,
    scope: Scope,
    home: Home,
    undo: UndoStore,
    tools: &'static [Tool],
}

impl Installer {
    /// An installer for the project in the working directory, of a server that has `tools`.
    pub fn for_project(home: &Home, harness: Harness, tools: &'static [Tool]) -> Result<Self> {
        let user_home = std::env::home_dir().ok_or_else(|| {
            Code::Invalid
                .error("there is no home directory")
                .hint("Set HOME.")
        })?;
        let scope = Scope {
            global: false,
            project: sessions::working_directory()?,
            home: user_home,
        };
        Ok(Self {
            harness,
            scope,
            home: home.clone(),
            undo: UndoStore::new(home),
            tools,
        })
    }

    /// The same installer, for the project in `dir`.
    pub fn in_directory(mut self, dir: &Path) -> Self {
        self.scope.project = dir.to_owned();
        self
    }

    /// An installer for all of the user's projects.
    pub fn global(home: &Home, harness: Harness, tools: &'static [Tool]) -> Result<Self> {
        let mut installer = Self::for_project(home, harness, tools)?;
        installer.scope.global = true;
        Ok(installer)
    }

    /// The installation that `wishes` come to. What they leave out stays as it was, since setting
    /// up again must not move the agent to another inbox, or approve more than its user chose.
    pub fn setup(&self, wishes: Choices) -> Result<Setup> {
        let earlier = self.earlier_choices()?;

        // What a server of the user's own can do is unknown, so none of its tools is approved.
        let allow = if self.has_own_server()? {
            Allow::None
        } else {
            wishes.allow.or(earlier.allow).unwrap_or_default()
        };
        Ok(Setup {
            program: program()?,
            name: wishes.name.or(earlier.name),
            tags: if wishes.tags.is_empty() {
                earlier.tags
            } else {
                wishes.tags
            },
            hub: wishes.hub.or(earlier.hub),
            ..self.plain_setup(allow)
        })
    }

    /// What the user chose for the harness around the project, or else for all projects. There is
    /// nothing if they have not set it up.
    pub fn choices_in_force(&self) -> Result<Option<Choices>> {
        let choices = Choices::around(&self.home, self.harness, &self.scope.project)?;
        if choices.allow.is_some() {
            return Ok(Some(choices));
        }

        let installed = Self::global(&self.home, self.harness, self.tools)?.installed()?;
        Ok(installed.program.is_some().then_some(installed.flags))
    }

    /// Whether the settings have a `termlink` server that was written by hand.
    pub fn has_own_server(&self) -> Result<bool> {
        Ok(self.installed()?.has_own_server)
    }

    /// Reads every file before any is written, so that one that does not parse stops them all.
    pub fn installation(&self, setup: &Setup) -> Result<Vec<Change>> {
        let mut files = self.settings(setup);
        files.extend(self.skills());

        let changes = self.changes(files, Goal::Install)?;
        if setup.allow != Allow::None {
            self.refuse_to_share_approvals()?;
        }
        Ok(changes)
    }

    /// The changes that take out what `setup` has put in. Nothing is written yet.
    pub fn removal(&self) -> Result<Vec<Change>> {
        let mut files = self.settings(&self.plain_setup(Allow::None));
        if !self.shares_skills() {
            files.extend(self.skills());
        }
        self.changes(files, Goal::Remove)
    }

    /// Makes the changes of an installation. The choices go first, so that a failure on the way
    /// cannot lose those that were only in the old files.
    pub fn install(&self, setup: &Setup, changes: &[Change]) -> Result<()> {
        if !self.scope.global {
            let choices = Choices {
                name: setup.name.clone(),
                tags: setup.tags.clone(),
                hub: setup.hub.clone(),
                allow: Some(setup.allow),
            };
            choices.save(&self.home, self.harness, &self.scope.project)?;
        }
        self.apply(changes)
    }

    /// Makes the changes of a removal.
    pub fn remove(&self, changes: &[Change]) -> Result<()> {
        self.apply(changes)?;
        if self.scope.global {
            return Ok(());
        }
        Choices::forget(&self.home, self.harness, &self.scope.project)
    }

    fn apply(&self, changes: &[Change]) -> Result<()> {
        for change in changes {
            change.apply(&self.undo, self.scope.root())?;
        }
        Ok(())
    }

    /// The harness's files, and the one that keeps its personal file out of git.
    fn settings(&self, setup: &Setup) -> Vec<(PathBuf, Content)> {
        let mut files = self.harness.adapter().files(setup);
        if let Some(personal) = self.personal_file() {
            let name = personal.file_name().unwrap_or_default();
            let pattern = format!("/{}", name.display());
            files.push((
                personal.with_file_name(".gitignore"),
                Content::Ignored { pattern },
            ));
        }
        files
    }

    fn personal_file(&self) -> Option<PathBuf> {
        let file = self.harness.adapter().personal_file(&self.scope.project);
        file.filter(|_| !self.scope.global)
    }

    /// Ignoring a file does nothing once git tracks it.
    fn refuse_to_share_approvals(&self) -> Result<()> {
        let Some(file) = self.personal_file().filter(|file| git::is_tracked(file)) else {
            return Ok(());
        };

        let file = file.strip_prefix(&self.scope.project).unwrap_or(&file);
        let file = file.display();
        Err(Code::Invalid
            .error(format!(
                "git tracks {file}, so every clone would get your approvals"
            ))
            .hint(format!(
                "Run `git rm --cached {file}`, or set termlink up for all projects. Nothing was changed."
            )))
    }

    /// What this user chose at the last `setup`.
    fn earlier_choices(&self) -> Result<Choices> {
        if let Some(saved) = self.saved_choices()? {
            return Ok(saved);
        }

        // Flags in a project's files are someone else's if those files came with the clone.
        if self.came_with_clone() {
            return Ok(Choices::default());
        }
        Ok(self.installed()?.flags)
    }

    /// Whether git has brought the project's files, and this user has never run `setup` for them.
    fn came_with_clone(&self) -> bool {
        let files = self.harness.adapter().files(&self.plain_setup(Allow::None));
        !self.scope.global
            && files.iter().all(|(path, _)| !self.undo.knows(path))
            && files.iter().any(|(path, _)| git::is_tracked(path))
    }

    fn saved_choices(&self) -> Result<Option<Choices>> {
        if self.scope.global {
            return Ok(None);
        }
        Choices::made_in(&self.home, self.harness, &self.scope.project)
    }

    fn changes(&self, files: Vec<(PathBuf, Content)>, goal: Goal) -> Result<Vec<Change>> {
        let earlier_items = self.earlier_items()?;

        let mut changes = Vec::new();
        for (path, content) in files {
            let earlier = earlier_items.get(&path).map_or(&[][..], Vec::as_slice);
            changes.push(Change::plan(
                path,
                &content,
                self.harness,
                earlier,
                goal,
                &self.undo,
            )?);
        }
        Ok(changes)
    }

    /// The list items that earlier setups have put into each file.
    fn earlier_items(&self) -> Result<ItemsByFile> {
        let installed = self.installed()?;
        if self.scope.global {
            let items = installed.flags.allow.map(|allow| self.items_for(allow));
            return Ok(items.unwrap_or_default());
        }

        let allow = match self.saved_choices()? {
            Some(saved) => saved.allow.unwrap_or_default(),
            None if installed.program.is_some() => self.allow_in_lists(),
            None => return Ok(ItemsByFile::new()),
        };
        let mut items = self.items_for(allow);

        if let Some(allow) = installed.flags.allow {
            let adapter = self.harness.adapter();
            let former = self.plain_setup(allow);
            if let Some((hooks_file, _)) = adapter.files(&former).into_iter().next() {
                let shared = items.entry(hooks_file).or_default();
                shared.extend(adapter.former_approvals(&former));
            }
        }
        Ok(items)
    }

    /// The widest choice whose list items are all there, for a copy of a project.
    fn allow_in_lists(&self) -> Allow {
        let is_listed = |allow: &Allow| {
            self.items_for(*allow).iter().all(|(path, items)| {
                let text = read_text(path);
                items.iter().all(|item| json::has_item(&text, item))
            })
        };
        let widest = [Allow::All, Allow::Reading].into_iter().find(is_listed);
        widest.unwrap_or(Allow::None)
    }

    fn items_for(&self, allow: Allow) -> ItemsByFile {
        let mut items = ItemsByFile::new();
        for (path, content) in self.harness.adapter().files(&self.plain_setup(allow)) {
            if let Content::Json(entries) = content {
                items.insert(path, entries.list_items);
            }
        }
        items
    }

    fn installed(&self) -> Result<Installed> {
        Installed::read(
            self.harness,
            &self.harness.adapter().files(&self.plain_setup(Allow::None)),
        )
    }

    /// A setup with no options, which is enough to tell where its entries go.
    fn plain_setup(&self, allow: Allow) -> Setup {
        Setup {
            harness: self.harness,
            scope: self.scope.clone(),
            program: PROGRAM.to_owned(),
            name: None,
            tags: Vec::new(),
            hub: None,
            allow,
            tools: self.tools,
        }
    }

    fn skills(&self) -> Vec<(PathBuf, Content)> {
        let dir = self.harness.adapter().skills_dir(&self.scope);
        let file = |skill: &Skill| {
            let text = skill.text(&Default::default());
            (
                dir.join(skill.name).join("SKILL.md"),
                Content::Whole {
                    text,
                    comment: ["<!--", " -->"],
                },
            )
        };
        SKILLS.iter().map(file).collect()
    }

    /// Whether another harness that is set up reads the same folder of skills.
    fn shares_skills(&self) -> bool {
        let skills_dir = |harness: Harness| harness.adapter().skills_dir(&self.scope);
        Harness::all()
            .filter(|&other| other != self.harness && skills_dir(other) == skills_dir(self.harness))
            .map(|harness| {
                Self {
                    harness,
                    ..self.clone()
                }
                .installed()
            })
            // A file that cannot be read may well name termlink.
            .any(|installed| installed.map_or(true, |installed| installed.program.is_some()))
    }
}

type ItemsByFile = BTreeMap<PathBuf, Vec<ListItem>>;

/// How settings name this program: plainly if that finds it, since settings may be shared.
fn program() -> Result<String> {
    let this = detach::lasting_program()?;
    let on_path = which::which(PROGRAM)
        .ok()
        .and_then(|found| found.canonicalize().ok());

    if on_path == Some(this.canonicalize().at(&this)?) {
        Ok(PROGRAM.to_owned())
    } else {
        Ok(this.to_string_lossy().into_owned())
    }
}

const PROGRAM: &str = "termlink";
