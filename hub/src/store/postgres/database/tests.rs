//! These only read URLs. None of them connects.

use super::*;

fn read(url: &str, variables: &[(&str, &str)]) -> Result<Database> {
    let environment = |name: &str| {
        let (_, value) = variables.iter().find(|(known, _)| *known == name)?;
        Some((*value).to_owned())
    };
    Database::read(url, None, &environment)
}

/// `USER PASSWORD DATABASE`, where the database is as the hub prints it.
fn summary(url: &str, variables: &[(&str, &str)]) -> String {
    let database = read(url, variables).unwrap();
    let user = database.config.get_user().unwrap_or("-");
    let password = database.servers[0].password.as_deref().unwrap_or(b"-");
    format!("{user} {} {database}", String::from_utf8_lossy(password))
}

#[test]
fn a_url_is_split_into_its_parts() {
    for (url, expected) in [
        ("h/db?user=me@srv&password=pw", "me@srv pw h:5432/db"),
        ("h:1?user=me@srv&password=p@w", "me@srv p@w h:1/"),
        ("me%40srv:p%2Fw@h/d%20b", "me@srv p/w h:5432/d b"),
        ("me:p?w@h/db?schema=s", "me p?w h:5432/db?schema=s"),
        ("me:p/w:+%@h/db", "me p/w:+% h:5432/db"),
        ("a:1,[::1]:2,b/db", "- - a:1,::1:2,b:5432/db"),
        ("/db?host=a,b&port=7", "- - a:7,b:7/db"),
        ("me@a:1/x?host=b&dbname=y&user=o'\\", "o'\\ - b:1/y"),
        ("%2Frun%2Fpg/db?keepalives_count=3", "- - /run/pg:5432/db"),
    ] {
        assert_eq!(summary(&format!("postgres://{url}"), &[]), expected);
    }
}

#[test]
fn variables_fill_only_the_gaps() {
    let variables = [
        ("PGHOST", "far"),
        ("PGPORT", "7"),
        ("PGUSER", "you"),
        ("PGPASSWORD", "yours"),
        ("PGDATABASE", "other"),
    ];
    assert_eq!(summary("postgres://", &variables), "you yours far:7/other");
    assert_eq!(summary("postgres://h/db", &variables), "you yours h:7/db");
    assert_eq!(
        summary("postgres://me:pw@h:1/db", &variables),
        "me pw h:1/db"
    );
}

#[test]
fn any_address_on_another_machine_needs_tls() {
    let mode = |url: &str, variables| {
        let database = read(&format!("postgres://{url}"), variables).unwrap();
        database.tls.mode
    };

    for url in [
        "/db?hostaddr=192.0.2.1",
        "localhost/db?hostaddr=192.0.2.1",
        "%2Ftmp/db?hostaddr=192.0.2.1",
        "localhost/db?host=far",
        "localhost,far/db?sslmode=prefer",
        "far/db?hostaddr=127.0.0.1",
    ] {
        assert_eq!(mode(url, &[]), SslMode::Require, "{url}");
    }
    for url in [
        "localhost",
        "[::1]",
        "%2Ftmp?sslmode=require",
        "far?sslmode=disable",
    ] {
        assert_eq!(mode(url, &[]), SslMode::Disable, "{url}");
    }

    let remote = [("PGHOSTADDR", "192.0.2.1")];
    assert_eq!(mode("localhost", &remote), SslMode::Require);
    let required = [("PGSSLMODE", "require")];
    assert_eq!(mode("localhost", &required), SslMode::Require);
}

#[test]
fn a_mistyped_url_is_refused_without_its_password() {
    for url in [
        "me:x@s3cret@h/db",
        "me:s3cret/db",
        "me:s3cret",
        "h/db&password=s3cret",
        "h/db?user=me;password=s3cret",
        "h/db?password=x&s3cret",
        "h/db?password=x&s3cret=y",
        "h:1?typo=me@srv&password=s3cret",
        "h/db?sslpassword=s3cret",
        "h/db?sslmode=s3cret",
        "[::1:s3cret/db",
    ] {
        let Err(error) = read(&format!("postgres://{url}"), &[]) else {
            panic!("{url} was taken");
        };
        assert_eq!(error.code, Code::Invalid);
        assert!(!format!("{error:?}").contains("s3cret"), "{error:?}");
    }
}
