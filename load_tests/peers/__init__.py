"""Other frameworks doing feedscore's job, each as its own docs teach."""
