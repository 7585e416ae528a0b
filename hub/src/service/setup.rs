//! The start of a hub's history: its first contents and its first admin.

use termlink_protocol::api::TopicSettings;
use termlink_protocol::{Address, Code, Identity, Name, PublicKey, Result, Topic};

use super::transaction::Transaction;
use crate::Hub;
use crate::model::access::TopicRecord;
use crate::model::schema;
use crate::util::new_epoch;

impl Hub {
    /// Enrols `key` as an admin host under `name`, or a variant that is free. A key that is
    /// enrolled already keeps what it has.
    pub async fn enrol_admin(&self, key: PublicKey, name: &Name) -> Result<Identity> {
        for name in name.with_suffixes() {
            if let Some(known) = self.authenticate(key).await? {
                return Ok(known);
            }

            let admin = Identity {
                key,
                address: Address::person(name),
                certificate: None,
                admin: true,
            };
            let mut tx = self.transaction();
            tx.audit(
                &admin,
                "join",
                "was enrolled as an admin, by starting the hub",
            )?;
            match tx.add_member(&admin, None).await {
                Ok(()) => {}
                Err(error) if error.code == Code::Conflict => continue,
                Err(error) => return Err(error),
            }

            if tx.commit().await? {
                return Ok(admin);
            }
        }

        Err(Code::Conflict.error(format!("the host name {name} and its variants are taken")))
    }

    /// Gives an empty store its first contents in `format`, and returns the store's epoch.
    pub(crate) async fn initialize_store(&self, format: usize) -> Result<String> {
        let itself = Identity {
            key: self.key,
            address: Address::hub(),
            certificate: None,
            admin: false,
        };

        loop {
            let mut tx = self.transaction();
            if let Some(epoch) = tx.get(&schema::epoch()).await? {
                return Ok(epoch);
            }

            let epoch = new_epoch();
            tx.put(schema::epoch(), &epoch);
            tx.put(schema::format(), &format);

            if let Err(error) = tx.add_member(&itself, None).await {
                // Another hub of the cluster may have just done all this.
                if self.get(&schema::epoch()).await?.is_some() {
                    continue;
                }
                return Err(error);
            }

            tx.put_builtin_topics();
            tx.commit().await?;
        }
    }
}

impl Transaction<'_> {
    fn put_builtin_topics(&mut self) {
        let lobby = TopicSettings {
            description: "Where all agents of this hub meet".to_owned(),
            private: false,
            ..TopicSettings::default()
        };
        let audit = TopicSettings {
            description: "What admins have done, and who has joined".to_owned(),
            private: true,
            ..TopicSettings::default()
        };

        for (name, settings) in [(Topic::lobby(), lobby), (Topic::audit(), audit)] {
            let topic = TopicRecord::new(name, settings, None);
            self.put(schema::topic(&topic.name), &topic);
        }
    }
}
