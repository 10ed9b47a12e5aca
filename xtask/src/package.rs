pub fn run(_: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("not there yet")
}
