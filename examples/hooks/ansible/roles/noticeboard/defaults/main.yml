notice_text: Nothing to report
