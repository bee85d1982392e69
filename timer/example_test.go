package timer_test

import (
	"fmt"
	"time"

	"github.com/gopf-dev/gopf/timer"
)

func ExampleEvery() {
	noon := time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)
	ranFor10s := timer.History{Since: noon, LastStart: noon, LastEnd: noon.Add(10 * time.Second)}

	fmt.Println(timer.Every(time.Minute).Next(ranFor10s).Format(time.TimeOnly))
	fmt.Println(timer.Every(time.Minute, timer.Sharp()).Next(ranFor10s).Format(time.TimeOnly))
	// Output:
	// 12:01:10
	// 12:01:00
}

func ExampleCron() {
	nightly := timer.Cron("TZ=Asia/Tokyo 30 2 * * *")
	fmt.Println(nightly.Next(timer.History{Since: time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)}))
	// Output: 2030-03-01 17:30:00 +0000 UTC
}

func ExampleSchedule_Err() {
	fmt.Println(timer.Cron("@daily", timer.Sharp()).Err())
	// Output: schedule cron "@daily": cron times are fixed already: remove Sharp
}
