# Time leaps' exhaustive search, which gives every size up to k. Arguments: FOLDER K.
library(leaps)
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  file <- file.path(arguments[1], name)
  readBin(file, "double", file.size(file) / 8)
}
y <- read("y.bin")
X <- matrix(read("X.bin"), length(y), byrow = TRUE)
k <- as.integer(arguments[2])
cat("ready\n")
times <- c()
while (length(times) < 200 && (length(times) < 3 || sum(times[-1]) < 0.5) && max(0, times) < 1.5) {
  started <- Sys.time()
  model <- regsubsets(X, y, nvmax = k, method = "exhaustive", really.big = TRUE)
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
cat("seconds", min(times), which(summary(model)$which[k, -1]) - 1, "\n")
