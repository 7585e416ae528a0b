//! JSON schemas for the types that are written as text.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::api::Retention;
use crate::job::JobId;
use crate::job::approval::RequestId;
use crate::{Address, BatchId, Fingerprint, Hash, MessageHash, MessageId, Name, Topic};

macro_rules! written_as_text {
    ($($type:ident),+) => {$(
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                String::json_schema(generator)
            }
        }
    )+};
}

written_as_text!(
    Address,
    BatchId,
    Fingerprint,
    Hash,
    JobId,
    MessageHash,
    MessageId,
    Name,
    RequestId,
    Retention,
    Topic
);
