"""The three stages of a sync: fetch, enrich and transfer."""
