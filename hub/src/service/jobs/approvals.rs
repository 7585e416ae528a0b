//! The steps by which a job's owner asks for approval, and a person answers.

use termlink_protocol::job::JobId;
use termlink_protocol::job::approval::{self, Answer, Request, RequestId};
use termlink_protocol::{Code, Part, Result};

use super::records::unknown_job;
use crate::model::job::Outcome;
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    /// Checks such a step, and adds the job's new state to `tx`.
    pub(super) async fn plan_approval_step(
        &self,
        tx: &mut Transaction<'_>,
        id: JobId,
        part: &Part,
    ) -> Result<()> {
        let not_a_step = || Code::Invalid.error("that type is no step of a job");
        let Part::Shown {
            msg_type,
            metadata,
            body,
        } = part
        else {
            return Err(not_a_step());
        };
        let mut record = tx
            .get(&schema::job(id))
            .await?
            .ok_or_else(|| unknown_job(id))?;
        let me = &self.identity;

        match msg_type.as_str() {
            approval::REQUEST => {
                let text = String::from_utf8_lossy(body.bytes().map_or(&[], |bytes| bytes));
                let request = Request::parse(&text, metadata)?;
                let head = tx.get(&schema::head(&id.topic())).await?;
                let message = Outcome::new(head.unwrap_or_default().next, 0);

                let approvers = part.mentions().into_iter().collect();
                record.request_approval(me, &request, message, approvers, now())?;
            }
            approval::ANSWER | approval::RECEIPT | approval::WITHDRAWAL
                if !part.mentions().is_empty() =>
            {
                return Err(Code::Invalid.error("only a request for approval mentions anyone"));
            }
            approval::ANSWER => record.answer_approval(me, &Answer::parse(metadata)?, now())?,
            approval::RECEIPT | approval::WITHDRAWAL => {
                record.close_approval(me, RequestId::of(metadata)?, now())?;
            }
            _ => return Err(not_a_step()),
        }
        tx.save_job(&mut record).await
    }
}
