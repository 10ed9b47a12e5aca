//! Parses, evaluates and matches HTCondor ClassAds.
