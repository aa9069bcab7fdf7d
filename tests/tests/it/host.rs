//! `weir sense --host`, on a test host with real listeners.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};

use weir_tests::hosts::{Host, address, bare_host, link, weir_on};
use weir_tests::{Process, events, require, scratch, wait_until};

const RULES: &str = r#"
alert http $EXTERNAL_NET any -> $HOME_NET 80 (flow:to_server; http.uri; content:"/attack"; sid:1;)
alert tcp $HOME_NET 80 -> $EXTERNAL_NET any (flow:to_client; content:"uid=0"; sid:2;)
alert tcp $EXTERNAL_NET any -> $HOME_NET 25 (flow:to_server; content:"attack"; sid:3;)
alert udp $EXTERNAL_NET any -> $HOME_NET 161 (content:"attack"; sid:4;)
"#;

fn listen(server: &Host, port: u16) -> TcpListener {
    server.run(|| Ok(TcpListener::bind(("0.0.0.0", port)).unwrap())).unwrap()
}

/// One connection from `client`, in which each side speaks once.
fn exchange(client: &Host, listener: &TcpListener, request: &str, response: &str) {
    let port = listener.local_addr().unwrap().port();
    let mut near = client.run(|| Ok(TcpStream::connect(("10.128.0.1", port)).unwrap())).unwrap();
    let mut far = listener.accept().unwrap().0;
    near.write_all(request.as_bytes()).unwrap();
    far.read_exact(&mut vec![0; request.len()]).unwrap();
    far.write_all(response.as_bytes()).unwrap();
    near.read_exact(&mut vec![0; response.len()]).unwrap();
}

#[test]
fn it_guards_a_web_server_against_its_own_lan_and_follows_its_listeners() {
    require!(Root);
    let (dir, server, neighbour) = (scratch(), bare_host(), bare_host());
    link(&server, "eth0", &neighbour, "eth0");
    address(&server, "eth0", "10.128.0.1/24");
    address(&neighbour, "eth0", "10.128.0.2/24");
    let (rules, web) = (dir.path().join("host.rules"), listen(&server, 80));
    fs::write(&rules, RULES).unwrap();
    let mut command = weir_on(&server);
    command.args(["sense", "--host", "-i", "eth0", "--set", "host.interval=100ms", "--set", "host.linger=100ms"]);
    let mut weir = Process::spawn(command.arg("-S").arg(&rules).arg("-l").arg(dir.path()));
    weir.wait_for("TCP listeners 80; UDP listeners none; 2 of 4 rules apply").wait_for("capturing from");
    let sids =
        || Vec::from_iter(events(dir.path().join("eve.json")).iter().map(|it| it["alert"]["signature_id"].clone()));

    let socket = neighbour.run(|| Ok(UdpSocket::bind("10.128.0.2:0").unwrap())).unwrap();
    socket.send_to(b"attack", "10.128.0.1:161").unwrap();
    exchange(&neighbour, &web, "GET /attack HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nuid=0");
    wait_until("both directions have alerted", || sids() == [1, 2]);

    let mail = listen(&server, 25);
    weir.wait_for("TCP listeners 25 80; UDP listeners none; 3 of 4 rules apply").wait_for("reloaded");
    exchange(&neighbour, &mail, "attack\r\n", "500 no\r\n");
    wait_until("the new listener's rule has alerted", || sids() == [1, 2, 3]);

    drop(web);
    weir.wait_for("TCP listeners 25; UDP listeners none; 1 of 4 rules apply").stop();
}
