//! Scans over keys of which some are saved in the index's table, and some are only in memory.

use std::collections::BTreeMap;

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::super::IndexEngine;
use super::Data;
use crate::store::suite::write;
use crate::store::{Scan, Store};

#[tokio::test]
async fn a_scan_with_a_limit_agrees_with_a_sorted_map() {
    for (engine, folder) in [
        (IndexEngine::Lsm, "k/"),
        (IndexEngine::Sled, "k/"),
        (IndexEngine::Lsm, "live/k/"),
    ] {
        let data = Data::empty(engine);
        let store = data.open().unwrap();
        let mut random = StdRng::seed_from_u64(1);
        let mut model = BTreeMap::new();

        for round in 0..24 {
            let mut changes = Vec::new();
            for _ in 0..8 {
                let key = format!("{folder}{:02}", random.random_range(0..30));
                let value = random.random_bool(0.5).then(|| Bytes::from(vec![round]));
                match &value {
                    Some(value) => model.insert(key.clone(), value.clone()),
                    None => model.remove(&key),
                };
                changes.push((key, value));
            }
            store.commit(write(changes)).await.unwrap();
            if round % 5 == 0 {
                store.shared.index.save().unwrap();
            }

            for limit in [0, 1, 3, 99] {
                let mut scan = Scan::prefix(folder);
                scan.limit = limit;
                let first: Vec<_> = model.clone().into_iter().take(limit).collect();
                assert_eq!(store.scan(scan.clone()).await.unwrap(), first);

                scan.reverse = true;
                let last: Vec<_> = model.clone().into_iter().rev().take(limit).collect();
                assert_eq!(store.scan(scan).await.unwrap(), last);
            }
        }
    }
}
