//! The snapshot, policy, actions and reasons that polder's parts share.
