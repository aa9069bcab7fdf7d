//! A link that crosses the appliance.

use std::net::TcpListener;

use weir_tests::hosts::{address, bare_host};
use weir_tests::{Signal, require};

use super::*;

/// The site's sender, 192.0.2.1, and a far host, 192.0.2.2, with Weir's `tap` and `far` between them.
fn inline_site() -> (Site, Host) {
    let (site, far) = (Site::new(), bare_host());
    link(&site.host, "far", &far, "in");
    address(&site.sender, "out", "192.0.2.1/24");
    address(&far, "in", "192.0.2.2/24");
    (site, far)
}

const PORTS: &str = "inline.ports = ['tap', 'far']\n";

#[test]
fn a_transfer_survives_the_death_of_every_sensor_and_of_weir_and_an_upgrade() {
    require!(Root, Program("tcpdump"));
    let (site, far) = inline_site();
    let mut weir = site.start(&format!("{PORTS}{}", supervised(2)));
    let sensors = site.wait_for_states(&["up"; 2])["sensors"].clone();
    let server = far.run(|| Ok(TcpListener::bind("192.0.2.2:5000").unwrap())).unwrap();
    let mut client = site.sender.run(|| Ok(TcpStream::connect("192.0.2.2:5000").unwrap())).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let block: Vec<u8> = std::iter::repeat_with(|| rng.u8(..)).take(100_003).collect();

    let (more, wanted) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let sent = scope.spawn(|| {
            let (wanted, mut blocks) = (wanted, 0);
            while wanted.recv_timeout(std::time::Duration::from_millis(10))
                != Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
            {
                client.write_all(&block).unwrap();
                blocks += 1;
            }
            client.write_all(&block).and_then(|()| client.shutdown(std::net::Shutdown::Write)).unwrap();
            blocks + 1
        });
        let received = scope.spawn(|| {
            let mut bytes = Vec::new();
            server.accept().unwrap().0.read_to_end(&mut bytes).unwrap();
            bytes
        });
        let more = more;
        let crossed = |bytes: u64| {
            let counters = || far.interface("in").unwrap().counters().unwrap().received;
            let before = counters();
            wait_until("frames cross", || counters() > before + bytes / 65_536);
        };
        site.wait_for("the sensors get copies", |status| status["bytes_out"].as_u64() > Some(500_000));
        (0..2).for_each(|i| signal_sensor(&sensors[i], Signal::SIGKILL));
        crossed(1_000_000);
        weir.signal(Signal::SIGKILL).wait();
        crossed(1_000_000);
        site.stop(site.start(&format!("{PORTS}[[group]]\nto = ['null']\n")));
        crossed(1_000_000);
        drop(more);
        assert!(received.join().unwrap() == block.repeat(sent.join().unwrap()));
    });
}

#[test]
fn frames_cross_unchanged_are_copied_once_and_link_state_is_mirrored() {
    require!(Root);
    let (site, far) = inline_site();
    let listener = Listener::on(&far, "in");
    let weir = site.start(&format!("{PORTS}[[group]]\nprofile = 'recorder'\nto = ['pcap:out']\n"));
    let mut records = round(0..20, 0);
    records.iter_mut().step_by(2).for_each(|(_, frame)| *frame = build::Wrap::Vlan(7).apply(frame));
    replay(&site.sender, "out", &records, Pace::Unlimited);
    listener.wait_for(20);

    let (near, far_port) = (site.sender.interface("out").unwrap(), far.interface("in").unwrap());
    for (pulled, other) in [(&near, &far_port), (&far_port, &near)] {
        // Weir has to have seen both links up, or it would still be waiting for them to negotiate.
        let seen = site.status()["seconds"].as_f64().unwrap();
        site.wait_for("a few ticks have passed", |status| status["seconds"].as_f64() > Some(seen + 0.3));
        pulled.set_up(false).unwrap();
        wait_until("the other side loses its link", || !other.is_up());
        pulled.set_up(true).unwrap();
        wait_until("the link is back", || other.is_up() && pulled.is_up());
    }
    site.stop(weir);
    let sent = weir_tests::traffic::frames(&records);
    let ours = |got: Vec<Record>| {
        got.into_iter().map(|(_, frame)| frame).filter(|f| sent.contains(&&f[..])).collect::<Vec<_>>()
    };
    assert!(ours(listener.finish()) == sent && ours(weir_tests::traffic::read(site.path("out"))) == sent);
}
