# Time leaps' exhaustive search, which gives every size up to k. Arguments: FOLDER K.
library(leaps)
source("timing.R")
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  file <- file.path(arguments[1], name)
  readBin(file, "double", file.size(file) / 8)
}
y <- read("y.bin")
X <- matrix(read("X.bin"), length(y), byrow = TRUE)
k <- as.integer(arguments[2])
cat("ready\n")
timed <- least_time(function() regsubsets(X, y, nvmax = k, method = "exhaustive", really.big = TRUE))
cat("seconds", timed$seconds, which(summary(timed$result)$which[k, -1]) - 1, "\n")
