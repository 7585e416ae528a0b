//! The names of standards that have the form of a task id, such as `UTF-8` and `RFC-9110`.

/// Whether `text` names a well-known standard, algorithm or licence, in any letter case.
pub(super) fn is_name(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let Some((key, rest)) = text.split_once('-') else {
        return false;
    };
    if SERIES.split(' ').any(|series| series == key) {
        return true;
    }

    // More may follow the number, as in `UTF-16LE` and `TLS-1.3`.
    let number = rest.split(|c: char| !c.is_ascii_digit()).next();
    let is_listed = |numbers: &str| numbers.split(' ').any(|listed| Some(listed) == number);
    NUMBERED
        .iter()
        .any(|&(name, numbers)| name == key && is_listed(numbers))
}

/// The keys that name a standard with whatever follows them.
const SERIES: &str = "agpl ansi ascii ecma fips gpl hmac iec ieee iso itu lgpl mpeg nist oauth pep \
                      pkcs rfc sha2 sha3 ucs unicode utf wcag x86";

/// The keys that a tracker may well have too, each with the numbers that make it a standard.
const NUMBERED: &[(&str, &str)] = &[
    ("adler", "32"),
    ("aes", "128 192 256"),
    ("apache", "2"),
    ("arm", "64"),
    ("base", "16 32 58 64 85"),
    ("blake", "2 3"),
    ("bsd", "2 3"),
    ("cc", "0"),
    ("cp", "437 850 932 1250 1251 1252"),
    ("crc", "8 16 32 64"),
    ("ed", "25519"),
    (
        "es",
        "2015 2016 2017 2018 2019 2020 2021 2022 2023 2024 2025",
    ),
    ("h", "264 265 266"),
    ("html", "4 5"),
    ("http", "1 2 3"),
    ("ipv", "4 6"),
    ("latin", "1 2 9"),
    ("md", "5"),
    ("mpl", "2"),
    ("p", "256 384 521"),
    ("ripemd", "160"),
    ("rs", "232 422 485"),
    ("rsa", "1024 2048 3072 4096"),
    ("sha", "1 2 3 224 256 384 512"),
    ("soc", "2"),
    ("sql", "92 99"),
    ("ssh", "2"),
    ("ssl", "2 3"),
    ("tls", "1"),
    ("usb", "2 3 4"),
    ("wgs", "84"),
    ("windows", "1250 1251 1252"),
    ("x", "509"),
];
