//! The flags of the commands that name a harness.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use termlink_client::Name;
use termlink_host::agent::names::Naming;
use termlink_host::harness::Harness;
use termlink_host::harness::settings::Allow;

#[derive(Debug, clap::Args)]
pub(super) struct NamingFlags {
    /// The agent's name; it gets a number where that is taken [default: the directory's name]
    #[arg(long)]
    pub(super) name: Option<Name>,
    /// Something that peers can find the agent by, and address as tag:TAG; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    pub(super) tags: Vec<Name>,
}

impl From<NamingFlags> for Naming {
    fn from(NamingFlags { name, tags }: NamingFlags) -> Self {
        Self { name, tags }
    }
}

pub(super) fn harness_parser() -> impl TypedValueParser<Value = Harness> {
    PossibleValuesParser::new(Harness::all().map(Harness::name))
        .try_map(|name| Harness::named(&name).ok_or("there is no such harness"))
}

pub(super) fn allow_parser() -> impl TypedValueParser<Value = Allow> {
    let levels = [
        PossibleValue::new("reading")
            .help("Reading mail, answering it in text, and claiming files"),
        PossibleValue::new("all").help("Every tool, also those that send files and start jobs"),
        PossibleValue::new("none").help("No tool; the harness asks as it would for any other"),
    ];
    PossibleValuesParser::new(levels)
        .try_map(|name| Allow::named(&name).ok_or("there is no such level"))
}
