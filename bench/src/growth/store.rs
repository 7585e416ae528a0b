//! The store of one run: the embedded one, or a schema of its own in a database.

use crate::Result;
use crate::postgres::Schema;
use crate::servers::Server;

pub(super) struct Store {
    schema: Option<Schema>,
}

impl Store {
    pub(super) fn new(database: Option<&str>) -> Self {
        Self {
            schema: database.map(Schema::new),
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self.schema {
            Some(_) => "PostgreSQL",
            None => "embedded",
        }
    }

    /// Starts a hub on this store, with its defaults and `flags`.
    pub(super) fn start_hub(&self, flags: &[&str]) -> Result<Server> {
        let url = self.schema.as_ref().map(Schema::url);

        let mut flags = flags.to_vec();
        if let Some(url) = &url {
            flags.extend(["--store", url]);
        }
        Server::termlink(&flags)
    }

    /// A running count of the bytes written to the hub's files, or to the database's log.
    pub(super) fn written_bytes(&self, server: &Server) -> Result<u64> {
        match &self.schema {
            Some(schema) => schema.log_position(),
            None => server.written_bytes(),
        }
    }
}
