package store

// Format is the version of the stored format that this code reads and writes.
const Format = 1
