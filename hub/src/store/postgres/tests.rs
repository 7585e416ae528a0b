use super::cleanup::{DELETE_OLD_TRACES, FIND_FLOORS, READ_RECORDS, REPLACE_WITH_TRACES};
use super::connection::Connection;
use super::lookups::GET_VALUES;
use super::*;
use crate::store::suite;

fn scratch_schema() -> Database {
    let server = std::env::var("TERMLINK_TEST_STORE").unwrap();
    let url = format!("{server}?schema=suite_{}", rand::random::<u32>());
    Database::new(&url, None).unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL, at the URL in TERMLINK_TEST_STORE"]
async fn it_passes_the_store_suite() {
    let store = Postgres::open(scratch_schema()).await.unwrap();
    suite::check(&store).await;
}

/// The statistics are taken before most rows come, as they are on a hub that grows.
const FILL: &str = "
    ALTER TABLE termlink_values SET (autovacuum_enabled = false);
    INSERT INTO termlink_values SELECT 'a/' || n, 'x' FROM generate_series(1, 1000) AS n;
    ANALYZE termlink_values, termlink_records, termlink_traces;
    INSERT INTO termlink_values
    SELECT 'floor/' || n, '{\"base\": {\"next\": 0}}' FROM generate_series(1, 100000) AS n;
    INSERT INTO termlink_records
    SELECT 'log', n, n, int8send(n), n, 'x' FROM generate_series(1::bigint, 100000) AS n;
    INSERT INTO termlink_traces
    SELECT int8send(n), n, n, 'x' FROM generate_series(1::bigint, 100000) AS n";

#[tokio::test]
#[ignore = "needs PostgreSQL, at the URL in TERMLINK_TEST_STORE"]
async fn a_query_of_100_000_rows_reads_only_the_pages_that_it_needs() {
    let database = scratch_schema();
    Postgres::open(database.clone())
        .await
        .unwrap()
        .close()
        .await;
    let connection = Connection::open(&database, |_| {}).await.unwrap();
    connection.configure(&database).await.unwrap();
    let client = &connection.client;
    client.batch_execute(FILL).await.unwrap();

    for plan in ["force_custom_plan", "force_generic_plan"] {
        let setting = format!("SET plan_cache_mode = {plan}");
        client.batch_execute(&setting).await.unwrap();

        for (sql, arguments) in [
            (GET_VALUES, "'{floor/5,floor/77777}'"),
            (SCAN_UP, "'floor/', 'floor0', 10"),
            (SCAN_DOWN, "'floor/', 'floor0', 10"),
            (READ_PAGE, "'log', 500, 766, 510, 100000"),
            (FIND_FLOORS, "'floor/', 'floor0', 10"),
            (READ_RECORDS, "'log', 0, 90000, 100000"),
            (REPLACE_WITH_TRACES, "'{x}', '{1}', '{1}', '{x}', '{a/1}'"),
            (DELETE_OLD_TRACES, "90000, 10"),
        ] {
            let pages = pages_read(client, sql, arguments).await;
            assert!(pages < 100, "{pages} pages with {plan} for {sql}");
        }
    }
}

async fn pages_read(client: &tokio_postgres::Client, sql: &str, arguments: &str) -> u64 {
    let script = format!(
        "PREPARE measured AS {sql};
         EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE measured({arguments});
         DEALLOCATE measured"
    );

    for message in client.simple_query(&script).await.unwrap() {
        if let tokio_postgres::SimpleQueryMessage::Row(row) = message {
            let report: serde_json::Value = serde_json::from_str(row.get(0).unwrap()).unwrap();
            let count = |name| report[0]["Plan"][name].as_u64().unwrap();
            return count("Shared Hit Blocks") + count("Shared Read Blocks");
        }
    }
    panic!("there is no plan for {sql}");
}
