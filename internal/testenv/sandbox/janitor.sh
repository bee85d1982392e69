# Removes the directory $1 once its owner and its servers have gone. See workspace.go.
trap '' HUP INT TERM
cd "$1" || exit
exec 3<>lifeline 4<lifeline 3>&-
read -r _ <&4
exec 3<>running 4<running 3>&-
read -r _ <&4
cd / && rm -rf -- "$1"
