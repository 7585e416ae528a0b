//! Fills an empty schema with a whole hub, in one transaction.

use termlink_protocol::{Code, Result};

use super::connection::Connection;
use super::rows::{Rows, WriteStatements};
use super::{Database, PUT_BLOB, schema};

/// An open transaction on an empty schema. If it is dropped before its commit, nothing is stored.
pub(crate) struct Import<'a> {
    database: &'a Database,
    connection: Connection,
    statements: WriteStatements,
}

impl<'a> Import<'a> {
    /// Makes the tables and locks out other writers. Fails if the schema holds a hub already.
    pub(crate) async fn begin(database: &'a Database) -> Result<Self> {
        let failed = |error| database.failed(&error);
        let connection = connect(database).await?;
        let client = &connection.client;

        client
            .batch_execute(BEGIN_WITHOUT_TIMEOUT)
            .await
            .map_err(failed)?;
        schema::update(database, client).await?;

        let row = client.query_one(LOCK_AND_LOOK, &[]).await.map_err(failed)?;
        let holds_a_hub: bool = row.get(0);
        if holds_a_hub {
            return Err(Code::Conflict
                .error(format!("{database} holds a hub already"))
                .hint("Name an empty database, or a new schema with `?schema=NAME`. Nothing was changed."));
        }

        let statements = WriteStatements::prepare(client).await.map_err(failed)?;
        Ok(Self {
            database,
            connection,
            statements,
        })
    }

    pub(crate) async fn write(&self, rows: &Rows) -> Result<()> {
        let written = rows.write(&self.connection.client, &self.statements).await;
        written.map_err(|error| self.database.failed(&error))
    }

    pub(crate) async fn put_blob(&self, name: &str, content: &[u8]) -> Result<()> {
        let client = &self.connection.client;
        client
            .execute(PUT_BLOB, &[&name, &content])
            .await
            .map_err(|error| self.database.failed(&error))?;
        Ok(())
    }

    /// Commits. If this fails, the commit may still have happened.
    pub(crate) async fn commit(self) -> Result<()> {
        let committed = self.connection.client.batch_execute("COMMIT").await;
        committed.map_err(|error| self.database.failed(&error))?;
        self.connection.require_replicated()
    }
}

/// An import would work through a pooler, but would leave a hub that cannot start.
async fn connect(database: &Database) -> Result<Connection> {
    let connection = Connection::open(database, |_| {}).await?;
    let other = Connection::open(database, |_| {}).await?;

    connection.require_own_session(&other, database).await?;
    connection.configure(database).await?;
    Ok(connection)
}

/// The transaction is idle while the caller reads its source, which can take long.
const BEGIN_WITHOUT_TIMEOUT: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0";

const LOCK_AND_LOOK: &str =
    "SELECT EXISTS (SELECT FROM termlink_values) FROM termlink_schema FOR UPDATE";
