package store

// Format is the version of the stores that this build writes.
const Format = format
