# Time glmnet on one saved problem, as entrants.py does the others. Arguments: FOLDER JOB LOSS PENALTY.
suppressMessages(library(glmnet))
source("timing.R")
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  file <- file.path(arguments[1], paste0(name, ".bin"))
  readBin(file, "double", file.size(file) / 8)
}
shape <- read("shape")
X <- if (file.exists(file.path(arguments[1], "indices.bin"))) {
  sparseMatrix(i = read("indices"), p = read("indptr"), x = read("data"), dims = shape, index1 = FALSE)
} else {
  matrix(read("data"), shape[1])
}
y <- read("y")
loss <- arguments[3]
family <- switch(loss, squared = "gaussian", logistic = "binomial", loss)
if (loss == "cox") y <- survival::Surv(y[c(TRUE, FALSE)], y[c(FALSE, TRUE)])
grid <- read("grid")
ratio <- 1
if (arguments[4] == "elastic net") {
  # glmnet scales y to unit variance inside, which would change the ridge's share. This undoes that.
  spread <- sqrt(mean((y - mean(y))^2))
  ratio <- 1 / (1 + spread)
  grid <- grid / 2 / ratio
}
glmnet.control(fdev = 0, devmax = 1)

fit <- function(tol) {
  control <- list(thresh = tol, maxit = 1e8)
  if (arguments[2] == "cv") {
    folds <- (seq_len(shape[1]) - 1) %% 5 + 1
    cv.glmnet(X, y, family = family, lambda = grid, foldid = folds, standardize = FALSE, control = control)$glmnet.fit
  } else {
    glmnet(X, y, family = family, alpha = ratio, lambda = grid, standardize = FALSE, control = control,
           type.multinomial = "grouped", cox.ties = "efron")
  }
}

cat("ready\n")
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  timed <- least_time(function() fit(scan(text = line, quiet = TRUE)[1]))
  model <- timed$result
  blocks <- if (is.list(model$beta)) model$beta else list(model$beta)
  points <- seq_along(model$lambda) - 1
  intercepts <- matrix(if (is.null(model$a0)) 0 else model$a0, length(blocks), length(points))
  entries <- lapply(seq_along(blocks), function(class) {
    cells <- summary(blocks[[class]])
    rbind(cbind(points, class - 1, -1, intercepts[class, ]), cbind(cells$j - 1, class - 1, cells$i - 1, cells$x))
  })
  writeBin(as.vector(t(do.call(rbind, entries))), file.path(arguments[1], "models.bin"))
  cat("seconds", timed$seconds, "\n")
}
