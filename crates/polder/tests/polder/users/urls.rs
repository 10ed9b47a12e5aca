//! Outputs that workers send to real sshd, XRootD and HTTPS servers.

use std::fs;

use polder_lab::{Pool, live, start_storage};

use crate::program::{Site, assert_has};

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_outputs_go_to_scp_https_and_root_urls() {
    live(|| {
        start_storage();
        let pool = Pool::start("");
        pool.add_worker("n1", 8, "");
        pool.run(&["install", "-d", "-m", "777", "/tmp/remote/https", "/tmp/remote/lost"]);
        let alice = Site::of("alice");
        alice.analysis("echo result; [ $1 = 1 ] || [ -e /tmp/mended ]");
        let https = "--output-credential /tmp/storage/token --output-trust /tmp/storage/ca.pem --output https://localhost:8443";
        let scp = "--output-trust /tmp/storage/known_hosts --output scp://bob@localhost:2222/tmp/remote/scp/new";
        let submit = |options: &str| {
            format!("job submit ana --sections 2 {options} -- ./run.sh {{section}}")
        };
        assert_has(&alice.error(&submit(scp)), &["cannot write to scp://", "Permission denied"]);
        assert_has(
            &alice.error(&submit("--output root://localhost//etc")),
            &["cannot write to root://"],
        );
        alice.ok(&submit(&format!("--output-credential /tmp/storage/ssh.key {scp}")));
        alice.ok(&submit(&format!("{https}/tmp/remote/https")));
        assert_has(
            &alice.error(&submit(&format!("{https}/sign-in"))),
            &["sent the upload elsewhere"],
        );
        alice.ok(&submit("--output root://localhost//tmp/remote/root"));
        let places =
            [(1, "/tmp/remote/scp/new"), (2, "/tmp/remote/https"), (3, "/tmp/remote/root")];
        for (job, folder) in places {
            assert_has(&alice.incomplete(&format!("job wait {job}")), &["1 of 2 sections done"]);
            assert_eq!(
                alice.names_in(folder),
                [format!("ana-{job}-1.tar.gz"), format!("ana-{job}-2.failed.tar.gz")]
            );
        }
        fs::write("/tmp/mended", "").unwrap();
        places.iter().for_each(|(job, _)| drop(alice.ok(&format!("job retry {job}"))));
        alice.ok(&format!("job submit ana {https}/tmp/remote/lost -- rmdir /tmp/remote/lost"));
        for (job, folder) in places {
            alice.ok(&format!("job wait {job}"));
            assert_eq!(
                alice.names_in(folder),
                [format!("ana-{job}-1.tar.gz"), format!("ana-{job}-2.tar.gz")]
            );
            assert_eq!(
                alice.unpacked(&format!("{folder}/ana-{job}-2.tar.gz"), "stdout"),
                "result\n"
            );
        }

        assert_has(&alice.incomplete("job wait 4"), &["could not be delivered: curl"]);
        assert_has(&alice.incomplete("job retry 4"), &["give an --output that works"]);
        alice.ok("job retry 4 --output out --wait");
        assert_eq!(alice.names_in("out"), ["ana-4-1.tar.gz"]);
    });
}
