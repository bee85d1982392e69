package operatortest

// CrashWith is Crash with subtests of the caller's making, so that they may fail.
var CrashWith = crash
