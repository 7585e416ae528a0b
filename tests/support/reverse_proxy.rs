//! A real nginx or Caddy that ends TLS, and passes a path prefix on to a plain HTTP port.

use std::net::TcpStream;
use std::path::PathBuf;

use super::{Background, Host, eventually, free_port};

#[derive(Clone, Copy)]
pub(crate) enum Front {
    Nginx,
    Caddy,
}

pub(crate) struct ReverseProxy {
    front: Front,
    host: Host,
    process: Option<Background>,
    pub(crate) port: u16,
    /// Its certificate, which is its own authority.
    pub(crate) certificate: PathBuf,
}

impl ReverseProxy {
    /// How long either lets a connection be silent. It is just over the hub's heartbeat.
    pub(crate) const IDLE_SECONDS: u64 = 12;

    /// Serves `upstream` at [`url`](Self::url). nginx takes the prefix off, and Caddy does not.
    pub(crate) fn start(front: Front, upstream: &str) -> Self {
        let idle = Self::IDLE_SECONDS;
        let port = free_port();
        let config = match front {
            Front::Nginx => nginx(&format!(
                "listen 127.0.0.1:{port} ssl;
                ssl_certificate cert.pem;
                ssl_certificate_key key.pem;
                location /team/hub/ {{
                    proxy_pass http://{upstream}/;
                    proxy_http_version 1.1;
                    proxy_set_header Upgrade $http_upgrade;
                    proxy_set_header Connection upgrade;
                    proxy_read_timeout {idle}s;
                }}"
            )),
            Front::Caddy => format!(
                "{{
                    admin off
                    auto_https off
                }}
                https://localhost:{port} {{
                    bind 127.0.0.1
                    tls cert.pem key.pem
                    reverse_proxy /team/hub/* {upstream} {{
                        transport http {{
                            read_timeout {idle}s
                        }}
                    }}
                }}"
            ),
        };
        Self::with_config(front, port, &config)
    }

    /// An nginx that passes plain HTTP on with a token, for a client that can set no header.
    pub(crate) fn adding_token(upstream: &str, token: &str) -> Self {
        let port = free_port();
        let config = nginx(&format!(
            "listen 127.0.0.1:{port};
            location / {{
                proxy_pass {upstream};
                proxy_http_version 1.1;
                proxy_set_header Host $http_host;
                proxy_set_header Authorization 'Bearer {token}';
            }}"
        ));
        Self::with_config(Front::Nginx, port, &config)
    }

    pub(crate) fn url(&self) -> String {
        format!("https://localhost:{}/team/hub", self.port)
    }

    /// Kills it if it runs, and starts it.
    pub(crate) fn restart(&mut self) {
        self.process = None;
        let mut command = match self.front {
            Front::Nginx => {
                let mut nginx = self.host.program("/usr/sbin/nginx");
                nginx.arg("-p").arg(self.host.dir("work"));
                nginx.args(["-c", "config", "-e", "stderr"]);
                nginx
            }
            Front::Caddy => {
                let mut caddy = self.host.program("caddy");
                caddy.args(["run", "--adapter", "caddyfile", "--config", "config"]);
                caddy
            }
        };

        let process = self.process.insert(Background::of(&mut command));
        eventually("the proxy listens", || {
            let has_ended = process.child.try_wait().unwrap().is_some();
            assert!(!has_ended, "{}", process.stderr());
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    fn with_config(front: Front, port: u16, config: &str) -> Self {
        let host = Host::new();
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let certificate = host.write("cert.pem", made.cert.pem());
        host.write("key.pem", made.signing_key.serialize_pem());
        host.write("config", config);

        let mut proxy = Self {
            front,
            host,
            process: None,
            port,
            certificate,
        };
        proxy.restart();
        proxy
    }
}

/// One process that writes only to its own directory, with this `server` block.
fn nginx(server: &str) -> String {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};"));
    format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {} server {{ {server} }} }}",
        temporary.join(" ")
    )
}
