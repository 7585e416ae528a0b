//! The address of a remote, however it is spelled.

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Remote<'a> {
    /// `host/path` in lower case, without a scheme, a user, a port or `.git`.
    Network(String),
    Local(&'a str),
}

impl<'a> Remote<'a> {
    pub(super) fn parse(url: &'a str) -> Self {
        if let Some((scheme, rest)) = url.split_once("://") {
            if scheme == "file" {
                return Self::Local(rest.trim_end_matches('/'));
            }
            let rest = without_credentials(rest);
            let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
            return Self::network(authority, path);
        }

        // This is the form of scp, `user@host:path`, unless a slash comes before the colon.
        match url.split_once(':') {
            Some((authority, path)) if !authority.contains('/') => Self::network(authority, path),
            _ => Self::Local(url.trim_end_matches('/')),
        }
    }

    fn network(authority: &str, path: &str) -> Self {
        let host_and_port = authority.rsplit('@').next().unwrap_or_default();
        let host = match host_and_port.rsplit_once(':') {
            Some((host, port)) if is_port(port) => host,
            _ => host_and_port,
        };

        let path = path.split(['?', '#']).next().unwrap_or_default();
        let path = path.trim_matches('/').to_lowercase();
        let path = path.trim_end_matches(".git").trim_end_matches('/');
        Self::Network(format!("{}/{path}", host.to_lowercase()))
    }
}

/// Drops `user:password@` from a URL that has lost its scheme.
fn without_credentials(url: &str) -> &str {
    let Some((before, after)) = url.split_once('@') else {
        return url;
    };
    let Some((first_segment, _)) = before.split_once('/') else {
        return after;
    };

    // With a slash before the at sign, either a password holds the slash or a path holds the sign.
    match first_segment.split_once(':') {
        Some((_, password)) if !is_port(password) => after,
        _ => url,
    }
}

fn is_port(text: &str) -> bool {
    text.parse::<u16>().is_ok()
}

/// The addresses at which a hosting service offers one repository. The first is the same for all.
pub(super) fn equivalents(address: &str) -> Vec<String> {
    let segments: Vec<&str> = address.split('/').collect();
    let azure = |organisation: &str, project: &str, name: &str| {
        vec![
            format!("dev.azure.com/{organisation}/{project}/_git/{name}"),
            format!("ssh.dev.azure.com/v3/{organisation}/{project}/{name}"),
            format!("{organisation}.visualstudio.com/{project}/_git/{name}"),
            format!("vs-ssh.visualstudio.com/v3/{organisation}/{project}/{name}"),
        ]
    };

    let mut addresses = match segments[..] {
        ["dev.azure.com", organisation, project, "_git", name]
        | [
            "ssh.dev.azure.com" | "vs-ssh.visualstudio.com",
            "v3",
            organisation,
            project,
            name,
        ] => azure(organisation, project, name),
        // A repository that is named like its project may leave the project out.
        ["dev.azure.com", organisation, "_git", name] => azure(organisation, name, name),
        [host, .., project, "_git", name] if host.ends_with(VISUAL_STUDIO) => {
            azure(host.trim_end_matches(VISUAL_STUDIO), project, name)
        }
        [host, ..] if SSH_ON_443.contains(&host) => {
            Vec::from_iter(address.split_once('.').map(|(_, usual)| usual.to_owned()))
        }
        [host, ..] if PUBLIC_HOSTS.contains(&host) => Vec::new(),
        // Bitbucket Server has `scm` in the path for HTTPS, perhaps after a prefix, and not for SSH.
        [host, project, name]
        | [host, "scm", project, name]
        | [host, "bitbucket" | "stash" | "git", "scm", project, name] => {
            vec![
                format!("{host}/{project}/{name}"),
                format!("{host}/scm/{project}/{name}"),
            ]
        }
        _ => Vec::new(),
    };

    if !addresses.iter().any(|known| known == address) {
        addresses.push(address.to_owned());
    }
    addresses
}

const VISUAL_STUDIO: &str = ".visualstudio.com";
const PUBLIC_HOSTS: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];
const SSH_ON_443: [&str; 3] = [
    "ssh.github.com",
    "altssh.gitlab.com",
    "altssh.bitbucket.org",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_gives_one_address() {
        let expected = Remote::Network("example.org/team/app".to_owned());
        for url in [
            "https://Example.org/team/App.git/",
            "https://user:p@ss@example.org:443/team/app?token=x",
            "https://user:a/b@example.org/team/app",
            "ssh://git@example.org:2222/team/app.git",
            "git@example.org:team/app.git",
            "example.org:/team/app/.git",
        ] {
            assert_eq!(Remote::parse(url), expected, "{url}");
        }
    }

    #[test]
    fn a_path_with_a_colon_is_local() {
        assert_eq!(Remote::parse("file:///srv/a:b/"), Remote::Local("/srv/a:b"));
        assert_eq!(Remote::parse("../a:b"), Remote::Local("../a:b"));
    }

    #[test]
    fn a_services_addresses_for_https_and_ssh_are_equivalent() {
        for (usual, other) in [
            ("dev.azure.com/o/p/_git/r", "ssh.dev.azure.com/v3/o/p/r"),
            (
                "dev.azure.com/o/p/_git/r",
                "o.visualstudio.com/defaultcollection/p/_git/r",
            ),
            ("dev.azure.com/o/r/_git/r", "dev.azure.com/o/_git/r"),
            ("example.org/team/app", "example.org/scm/team/app"),
            ("github.com/team/app", "ssh.github.com/team/app"),
        ] {
            assert_eq!(equivalents(usual)[0], usual);
            assert_eq!(equivalents(other)[0], usual);
            assert!(equivalents(other).contains(&other.to_owned()));
        }
        assert_eq!(
            equivalents("gitlab.com/scm/team/app"),
            ["gitlab.com/scm/team/app"]
        );
    }
}
