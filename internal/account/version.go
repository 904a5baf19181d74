package account

// Format is the version in which this build writes the log of decisions and the totals.
const Format = formatVersion
