//! Every key in the store, with the type of its value. Values are JSON.
//!
//! A folder's comment starts with what its keys are named by. The store computes the values that
//! are marked "Derived" from the records, and can always compute them again.

mod cluster;
mod files;
mod history;
mod jobs;
mod mail;
mod members;
mod notes;
mod topics;

use std::fmt::Display;
use std::marker::PhantomData;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use termlink_protocol::{Code, Error, Result};

pub(crate) use self::cluster::*;
pub(crate) use self::files::*;
pub(crate) use self::history::*;
pub(crate) use self::jobs::*;
pub(crate) use self::mail::*;
pub(crate) use self::members::*;
pub(crate) use self::notes::*;
pub(crate) use self::topics::*;
use crate::model::scan::Scan;

/// A key whose value is a `T`.
pub(crate) struct Key<T>(String, PhantomData<fn() -> T>);

impl<T> Key<T> {
    pub(crate) fn new(text: String) -> Self {
        Self(text, PhantomData)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// This key with its encoded value.
    pub(crate) fn with(self, value: &T) -> (String, Bytes)
    where
        T: Serialize,
    {
        let json = serde_json::to_vec(value).expect("stored values are plain data");
        (self.0, json.into())
    }

    /// The write that gives this key a value.
    pub(crate) fn set(self, value: &T) -> (String, Option<Bytes>)
    where
        T: Serialize,
    {
        let (key, value) = self.with(value);
        (key, Some(value))
    }

    /// The write that deletes this key.
    pub(crate) fn unset(self) -> (String, Option<Bytes>) {
        (self.0, None)
    }

    pub(crate) fn parse(&self, value: &[u8]) -> Result<T>
    where
        T: DeserializeOwned,
    {
        serde_json::from_slice(value).map_err(|error| damaged(&self.0, &error))
    }
}

fn damaged(key: &str, cause: &serde_json::Error) -> Error {
    Code::Damaged.error(format!("the value of {key}: {cause}"))
}

/// The keys under one prefix, whose values are all a `T`.
pub(crate) struct Folder<T> {
    prefix: String,
    pub(crate) scan: Scan,
    value: PhantomData<fn() -> T>,
}

impl<T> Folder<T> {
    fn new(prefix: String) -> Self {
        Self {
            scan: Scan::prefix(&prefix),
            prefix,
            value: PhantomData,
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.prefix
    }

    /// The key with this name in the folder.
    pub(crate) fn at(&self, name: impl Display) -> Key<T> {
        Key::new(format!("{}{name}", self.prefix))
    }

    /// The value, if `key` is in this folder.
    pub(crate) fn holds(&self, key: &str, value: &[u8]) -> Result<Option<T>>
    where
        T: DeserializeOwned,
    {
        match key.strip_prefix(&self.prefix) {
            Some(name) => self.at(name).parse(value).map(Some),
            None => Ok(None),
        }
    }

    /// The key for a number, written so that keys sort as numbers do.
    pub(crate) fn number(&self, number: u64) -> Key<T> {
        self.at(format_args!("{number:016x}"))
    }

    /// Narrows a listing to the names that start with `start`.
    pub(crate) fn starting(mut self, start: impl Display) -> Self {
        self.scan.keys = Scan::prefix(self.at(start).as_str()).keys;
        self
    }

    /// Narrows a listing to the names that sort after `name`.
    pub(crate) fn after(mut self, name: &str) -> Self {
        // Keys are visible ASCII, so a space sorts before all that can follow.
        let keys = &mut self.scan.keys;
        let next = format!("{}{name} ", self.prefix);
        keys.start = next.clamp(keys.start.clone(), keys.end.clone());
        self
    }

    /// Narrows a listing to these numbers.
    pub(crate) fn numbered(mut self, numbers: std::ops::Range<u64>) -> Self {
        self.scan.keys = self.number(numbers.start).0..self.number(numbers.end).0;
        self
    }

    /// Narrows a listing to the lowest keys.
    pub(crate) fn first(mut self, count: usize) -> Self {
        self.scan.limit = count;
        self
    }

    /// Lists the highest keys, highest first.
    pub(crate) fn last(mut self, count: usize) -> Self {
        self.scan.reverse = true;
        self.first(count)
    }
}
